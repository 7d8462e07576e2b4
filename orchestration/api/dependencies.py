"""What routes are handed: settings, a connection, checked text, and writes that happen once."""

import hashlib
import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any

from fastapi import Depends, Header, Request
from fastapi.encoders import jsonable_encoder
from pydantic import StringConstraints

from orchestration.audit import Actor
from orchestration.core import Upkeep
from orchestration.database import Database, Queries
from orchestration.database.leases import leased
from orchestration.errors import UsageError

SQL = Queries(__file__)
MOST_PER_PAGE = 1000

# PostgreSQL cannot store NUL.
Id = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
Prose = Annotated[str, StringConstraints(max_length=10_000, pattern=r"^[^\x00]*$")]


async def _upkeep(request: Request) -> Upkeep:
    upkeep: Upkeep = request.app.state.upkeep
    return upkeep


CurrentUpkeep = Annotated[Upkeep, Depends(_upkeep)]


def acting_as(upkeep: Upkeep, operator: str) -> Upkeep:
    return upkeep.acting_as(Actor("api", operator=operator))


@dataclass(frozen=True)
class _Once:
    database: Database
    key: str | None
    request_hash: str

    def __call__(self, write: Callable[[], object], *, atomic: bool = True) -> Any:
        """Write, unless this key already has an answer. A failed write leaves the key unused.

        A write that calls other systems cannot be `atomic` with the storing of its answer.
        """
        if self.key is None:
            return write()
        with leased(self.database, f"the request {self.key}", timedelta(minutes=5)) as lease:
            with lease.transaction() as tx:
                known = tx.row(SQL.stored_answer, key=self.key)
            if known and known.request_hash != self.request_hash:
                raise UsageError("Idempotency-Key: it was already used for a different request")
            if known:
                return known.answer
            with lease.transaction() if atomic else nullcontext():
                answer = jsonable_encoder(write())
                with lease.transaction() as tx:
                    stored = json.dumps(answer)
                    tx.run(SQL.store_answer, key=self.key, hash=self.request_hash, answer=stored)
            return answer


async def _once(
    request: Request,
    upkeep: CurrentUpkeep,
    idempotency_key: Annotated[
        Id | None, Header(description="A repeat with the same key gets the first answer.")
    ] = None,
) -> _Once:
    content = f"{request.method} {request.url.path} ".encode() + await request.body()
    return _Once(upkeep.database, idempotency_key, hashlib.sha256(content).hexdigest())


Once = Annotated[_Once, Depends(_once)]
