"""Reads a name and roles from what a provider says about somebody."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestration.common.errors import ForbiddenError
from orchestration.common.roles import ROLES, Role
from orchestration.settings.console import OidcSettings

ADDRESS = "email"  # the claim, and also the scope that brings it
_USUAL_NAME = "preferred_username"
_ASK = "ask whoever runs Upkeep to check the scopes and"


@dataclass(frozen=True)
class ProviderClaims:
    settings: OidcSettings
    sources: Sequence[Mapping[str, Any]]  # the ID token, which wins, and then userinfo

    @property
    def are_complete(self) -> bool:
        return bool(self._name_as_set()) and self._find(self.settings.roles_claim) is not None

    @property
    def address_can_be_name(self) -> bool:
        return self.settings.name_claim in (_USUAL_NAME, ADDRESS)

    def name(self) -> str | None:
        """Google and Auth0 send no `preferred_username`, so a verified address stands in."""
        address = _text(self._find(ADDRESS)) if self.address_can_be_name else None
        return self._name_as_set() or address

    def why_no_name(self) -> str:
        claim = self.settings.name_claim
        cause = self._lacks(claim, "your name")
        if claim == _USUAL_NAME:
            cause += f", and {self._lacks(ADDRESS, 'use in its place')}"
        return f"the provider sent {cause}; {_ASK} name_claim"

    def roles(self) -> list[Role]:
        claim = self.settings.roles_claim
        if (given := self._find(claim)) is None:
            raise ForbiddenError(
                f"the provider sent {self._lacks(claim, 'your roles')}; "
                f"ask its administrator for a role, or {_ASK} roles_claim"
            )
        values = given if isinstance(given, list) else [given]
        granted = {role for value, role in self.settings.roles.items() if value in values}
        if not granted:
            raise ForbiddenError(
                f"the provider's claim {claim} gives you no role in Upkeep; ask its administrator"
            )
        return [role for role in ROLES if role in granted]

    def _name_as_set(self) -> str | None:
        claim = self.settings.name_claim
        # Some providers never say whether an address is verified. Whoever sets it trusts theirs.
        if claim == ADDRESS and not any("email_verified" in each for each in self.sources):
            return _text(_first(self.sources, claim))
        return _text(self._find(claim))

    def _find(self, claim: str) -> Any:
        """Anybody can type in another person's address, so it counts only if it is verified."""
        # Some providers send the flag as text.
        verified = [each for each in self.sources if each.get("email_verified") in (True, "true")]
        return _first(verified if claim == ADDRESS else self.sources, claim)

    def _lacks(self, claim: str, purpose: str) -> str:
        if claim == ADDRESS and _first(self.sources, claim):
            return f"no true claim email_verified with the address for {purpose}"
        return f"no claim {claim} for {purpose}"


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _first(sources: Sequence[Mapping[str, Any]], path: str) -> Any:
    return next((found for each in sources if (found := _claim(each, path)) is not None), None)


def _claim(claims: Any, path: str) -> Any:
    """A claim's own name may have dots, as in `https://example.com/roles`."""
    if not isinstance(claims, Mapping):
        return None
    outer, _, inner = path.partition(".")
    return claims[path] if path in claims else _claim(claims.get(outer), inner)
