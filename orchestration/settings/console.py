"""The section `[console]`."""

from datetime import timedelta
from typing import Self
from urllib.parse import urlencode, urlsplit

from pydantic import Field, model_validator

from orchestration.common.roles import ROLES, Role
from orchestration.settings.credentials import HttpUrl, Secret
from orchestration.settings.durations import Period
from orchestration.settings.values import Section, Text

CONSOLE_PATH = "/console"


class OidcSettings(Section):
    issuer: HttpUrl
    client_id: Text
    client_secret: Secret
    scopes: tuple[Text, ...] = ("openid", "profile")
    name_claim: Text = "preferred_username"
    roles_claim: Text = "roles"
    roles: dict[str, Role] = Field(default_factory=lambda: {str(role): role for role in ROLES})


class ConsoleSettings(Section):
    url: HttpUrl | None = None
    session_lifetime: Period = timedelta(hours=12)
    erasure_needs_second_person: bool = False
    oidc: OidcSettings | None = None

    @model_validator(mode="after")
    def _has_usable_url(self) -> Self:
        if self.url and urlsplit(self.url).path:
            raise ValueError("url takes no path; write it like https://upkeep.example.com")
        if self.oidc and not self.url:
            raise ValueError("OpenID Connect needs `url`, to which the provider sends people back")
        return self

    def link(self, page: str = "/", **filters: str) -> str | None:
        """None while the console's address is unknown."""
        query = f"?{urlencode(filters)}" if filters else ""
        return self.url and f"{self.url}{CONSOLE_PATH}{page}{query}"
