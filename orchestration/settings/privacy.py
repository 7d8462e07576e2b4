"""The sections `[privacy]` and `[recipients.NAME]`."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import DirectoryPath, Field, StringConstraints, model_validator

from orchestration.settings.credentials import SecretHttpUrl, SigningSecret, WebhookHeaders
from orchestration.settings.durations import Period
from orchestration.settings.tables import AS_LIST, FieldNames
from orchestration.settings.values import PhoneRegion, Section, Text

Language = Literal["en", "de"]
RecipientName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,60}$")]


class Facts(Section):
    """What replies and the record of processing must say, and Upkeep cannot know."""

    controller: Text | None = None
    contact: Text | None = None
    authority: Text | None = None
    people: Text | None = None
    source: Text | None = None
    recipients: Text | None = None
    transfers: Text | None = None
    storage: Text | None = None
    automated_decisions: Text | None = None
    security: Text | None = None


class PrivacySettings(Section):
    phone_region: PhoneRegion = Field("DE", validate_default=False)
    warn_before_due: Period = timedelta(days=7)
    not_searched: dict[str, Text] = Field(default_factory=dict)  # the reason, by table
    language: Language = "en"
    templates: DirectoryPath | None = None
    facts: Facts = Facts()


class Recipient(Section):
    """Another system that has people's data, and must learn of an erasure."""

    url: SecretHttpUrl | None = None
    send: FieldNames = ()
    headers: WebhookHeaders = Field(default_factory=dict)
    signing_secrets: Annotated[tuple[SigningSecret, ...], AS_LIST] = ()
    manual: Text | None = None
    description: Text | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.url) == bool(self.manual):
            raise ValueError("give it either url or manual")
        if self.manual and (self.send or self.headers or self.signing_secrets):
            raise ValueError("send, headers and signing_secrets go with url, and not with manual")
        return self
