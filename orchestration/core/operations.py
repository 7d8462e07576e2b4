"""Groups of operations, and the roles that each operation needs.

Roles bind whoever has signed in or uses a named token. Jobs and the command have all rights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import ismethod
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pydantic.alias_generators import to_snake

from orchestration.common.errors import ForbiddenError
from orchestration.common.roles import Login, Role
from orchestration.core.arguments import with_checked_arguments
from orchestration.core.session import PYTHON, Session

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operations:
    """A group, such as `upkeep.holds`. A method without `@needs` is refused to every role."""

    _session: Session

    if not TYPE_CHECKING:  # mypy would take any name for an attribute

        def __getattribute__(self, name: str) -> Any:
            if not (name.startswith("_") or roles_for(self, name)):
                self._session.refuse_login(_full_name(self, name))
            found = super().__getattribute__(name)
            if name.startswith("_") or self._session.actor.job != PYTHON or not ismethod(found):
                return found
            return with_checked_arguments(found)


def needs(*roles: Role, records_view: bool = False) -> Callable[[Method], Method]:
    """A login must have all these roles. With `records_view`, its call goes on record first."""

    def guard(method: Method) -> Method:
        @wraps(method)
        def guarded(group: Operations, /, *arguments: object, **named: object) -> object:
            if login := group._session.actor.login:
                _require_roles(login, roles)
                if records_view:
                    group._session.record_view(_full_name(group, method.__name__))
            return method(group, *arguments, **named)

        vars(guarded)["roles"] = roles
        return cast("Method", guarded)

    return guard


def roles_for(group: Operations, operation: str) -> tuple[Role, ...]:
    """Empty for an operation that no role may use."""
    return getattr(getattr(type(group), operation), "roles", ())


def _require_roles(login: Login, roles: tuple[Role, ...]) -> None:
    if missing := [role.replace("_", " ") for role in roles if not login.has(role)]:
        raise ForbiddenError(
            f"this needs the role {' and the role '.join(missing)}; ask an admin for it"
        )


def _full_name(group: Operations, operation: str) -> str:
    return f"{to_snake(type(group).__name__)}.{operation}"
