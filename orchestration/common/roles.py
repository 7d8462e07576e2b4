"""Who has signed in, and in which roles."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from orchestration.common.errors import UsageError

Role = Literal["viewer", "operator", "privacy_officer", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
LoginMethod = Literal["password", "oidc", "link", "token"]


@dataclass(frozen=True)
class Login:
    """A name that Upkeep has authenticated."""

    name: str
    method: LoginMethod
    roles: list[Role]

    def has(self, role: Role) -> bool:
        """Every role includes the viewer's rights, and an admin has an operator's."""
        is_included = role == "viewer" or (role == "operator" and "admin" in self.roles)
        return is_included or role in self.roles


def parse_roles(given: Iterable[str]) -> list[Role]:
    names = {name.strip().lower().replace("-", "_").replace(" ", "_") for name in given}
    if not names or names - set(ROLES):
        raise UsageError(f"choose one or more roles from {', '.join(ROLES)}")
    return [role for role in ROLES if role in names]
