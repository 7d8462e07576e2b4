"""What routes are handed: the core under the visitor's login, checked fields, and single writes."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any
from uuid import UUID

from fastapi import Depends, Request
from pydantic import BaseModel, Field, StringConstraints, model_validator

from orchestration.audit import Actor
from orchestration.common.roles import Login
from orchestration.core import Upkeep

# PostgreSQL cannot store NUL.
ShortText = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=1000, pattern=r"^[^\x00-\x1f]+$")
]
Day = Annotated[date, Field(gt=date(1970, 1, 1), lt=date(9000, 1, 1))]
Number = Annotated[int, Field(ge=1, le=2**62)]


class NotSignedInError(Exception):
    """The visitor has no session, or it has ended."""


class Fields(BaseModel):
    """A form or a query string. A field that was left empty counts as not given."""

    @model_validator(mode="before")
    @classmethod
    def _without_empty(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}


class ChangeForm(Fields):
    """A form that changes something. `once` is new each time that the form is shown."""

    once: UUID


async def _nobody(request: Request) -> Upkeep:
    upkeep: Upkeep = request.app.state.upkeep
    return upkeep


# No role limits this core, so only signing in and out may use it.
BeforeSignIn = Annotated[Upkeep, Depends(_nobody)]


def current_login(request: Request, upkeep: BeforeSignIn) -> Login | None:
    secret = request.session.get("secret")
    return upkeep.server.sign_in.login_of_session(secret) if secret else None


async def signed_in(
    request: Request, upkeep: BeforeSignIn, login: Annotated[Login | None, Depends(current_login)]
) -> Upkeep:
    if not login:
        raise NotSignedInError
    request.state.login = login
    return upkeep.acting_as(Actor.signed_in("console", login))


SignedIn = Annotated[Upkeep, Depends(signed_in)]


def address_of(request: Request) -> str:
    return request.client.host if request.client else "unknown"


@dataclass(frozen=True)
class _OncePerForm:
    upkeep: Upkeep
    path: str

    def __call__(self, form: ChangeForm, write: Callable[[], str]) -> str:
        """A form that is sent twice is carried out once, and gets the same answer."""
        request = f"{self.upkeep.actor.operator} {self.path}"
        answer_once = self.upkeep.server.idempotency.answer_once
        return str(answer_once(f"form {form.once}", request, write, atomic=False))


async def _once(request: Request, upkeep: SignedIn) -> _OncePerForm:
    return _OncePerForm(upkeep, request.scope["route"].path)


OncePerForm = Annotated[_OncePerForm, Depends(_once)]
