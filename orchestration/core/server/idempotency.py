"""Writes that happen once, however often a client repeats its request."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta

from pydantic import JsonValue

from orchestration.common.errors import UsageError
from orchestration.core.operations import Operations, needs
from orchestration.database import Queries
from orchestration.database.leases import leased

SQL = Queries(__file__)


@dataclass(frozen=True)
class _StoredAnswer:
    request_hash: str
    answer: JsonValue


class Idempotency(Operations):
    @needs("viewer")
    def answer_once(
        self, key: str, request_hash: str, write: Callable[[], JsonValue], *, atomic: bool
    ) -> JsonValue:
        """Write, unless this key already has an answer. A failed write leaves the key unused.

        A write that calls other systems cannot be `atomic` with the storing of its answer.
        """
        with leased(self._session.database, f"the request {key}", timedelta(minutes=5)) as lease:
            with lease.transaction() as tx:
                known = tx.fetch_first(_StoredAnswer, SQL.stored_answer, key=key)
            if known and known.request_hash != request_hash:
                raise UsageError("Idempotency-Key: it was already used for a different request")
            if known:
                return known.answer
            with lease.transaction() if atomic else nullcontext():
                answer = write()
                with lease.transaction() as tx:
                    tx.run(SQL.store_answer, key=key, hash=request_hash, answer=json.dumps(answer))
            return answer
