"""What routes are handed: the core, checked text, and writes that happen once."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Header, Request
from fastapi.encoders import jsonable_encoder
from fastapi.responses import JSONResponse
from pydantic import StringConstraints

from orchestration.audit import Actor
from orchestration.core import Upkeep

MOST_PER_PAGE = 1000

# PostgreSQL cannot store NUL.
Id = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
Prose = Annotated[str, StringConstraints(max_length=10_000, pattern=r"^[^\x00]*$")]


async def _upkeep(request: Request) -> Upkeep:
    upkeep: Upkeep = request.state.upkeep  # from the gate
    return upkeep


CurrentUpkeep = Annotated[Upkeep, Depends(_upkeep)]


def acting_as(upkeep: Upkeep, operator: str) -> Upkeep:
    """A named token acts under its own name, whatever the request declares."""
    return upkeep if upkeep.actor.login else upkeep.acting_as(Actor("api", operator=operator))


@dataclass(frozen=True)
class _Once:
    upkeep: Upkeep
    key: str | None
    request_hash: str
    status: int

    def __call__(self, write: Callable[[], object], *, atomic: bool = True) -> Any:
        if self.key is None:
            return write()
        answer = self.upkeep.server.idempotency.answer_once(
            self.key, self.request_hash, lambda: jsonable_encoder(write()), atomic=atomic
        )
        # An answer that an earlier release has stored need not fit the route's model of today.
        return answer and JSONResponse(answer, self.status)


async def _once(
    request: Request,
    upkeep: CurrentUpkeep,
    idempotency_key: Annotated[
        Id | None, Header(description="A repeat with the same key gets the first answer.")
    ] = None,
) -> _Once:
    content = f"{request.method} {request.url.path} ".encode() + await request.body()
    if login := upkeep.actor.login:  # so that no token gets the answer that another was given
        content = f"{login.name}\n".encode() + content
    status = request.scope["route"].status_code or 200
    return _Once(upkeep, idempotency_key, hashlib.sha256(content).hexdigest(), status)


Once = Annotated[_Once, Depends(_once)]
