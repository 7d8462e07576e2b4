"""Rows that are failing but are not dead letters: looking at them, and retrying them early."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import psycopg
from pydantic import field_validator

from orchestration.audit import Actor, record
from orchestration.audit.events import Event, publish
from orchestration.common.camel_case import CamelModel
from orchestration.common.errors import ConflictError, NotFoundError
from orchestration.common.redaction import one_line
from orchestration.database import Queries, Query, Transaction
from orchestration.database.queries import compose
from orchestration.delivery.webhooks.addresses import receiver_for
from orchestration.delivery.webhooks.rows import RowWriter, lock_rows
from orchestration.delivery.webhooks.source import Source

SQL = Queries(__file__, "failing.sql")

DispatchState = Literal[
    "due", "scheduled", "paused", "exhausted", "dead", "resolved", "outside_filter"
]


class DispatchView(CamelModel):
    """A dispatch without its URL and its payload, which may hold secrets."""

    id: str
    target: str
    event_type: str
    receiver: str
    state: DispatchState
    attempt_count: int
    max_attempts: int
    last_status: int | None
    last_cause: str | None
    next_retry_at: datetime | None
    created_at: datetime | None
    dead_letter: str | None

    @field_validator("receiver")
    @classmethod
    def _without_login(cls, origin: str) -> str:
        return receiver_for(origin)


def failing_dispatches(source: Source) -> Query:
    return SQL.items.format(view=_view(source.query(SQL.failing)))


def list_failing(
    tx: Transaction, source: Source, target: str | None, limit: int, offset: int
) -> tuple[list[DispatchView], int]:
    """A page of them, oldest first, and how many there are."""
    rows = SQL.of_target.format(rows=source.query(SQL.failing))
    page = compose("{} ORDER BY created_at, id LIMIT %(limit)s OFFSET %(offset)s", rows)
    query = compose("{} ORDER BY dispatch.created_at, dispatch.id", _view(page))
    found = tx.fetch(DispatchView, query, target=target, limit=limit, offset=offset)
    return found, tx.value(compose("SELECT count(*) FROM ({}) failing", rows), target=target)


def find_dispatch(tx: Transaction, source: Source, dispatch_id: str) -> DispatchView:
    query = _view(source.query(SQL.with_id))
    try:
        with tx.savepoint():
            found = tx.fetch_first(DispatchView, query, id=dispatch_id)
    except psycopg.DataError:  # the text is no value of the key's type
        found = None
    except psycopg.errors.CardinalityViolation:
        raise NotFoundError(
            f"SQL from the settings fails for dispatch {one_line(dispatch_id)}"
        ) from None
    if not found:
        raise NotFoundError(f"there is no dispatch {one_line(dispatch_id)}")
    return found


def require_retryable(found: DispatchView) -> None:
    if found.state == "resolved":
        raise ConflictError(f"dispatch {found.id} is already resolved")
    if found.state == "outside_filter":
        raise ConflictError(f"dispatch {found.id} is outside tables.dispatch_errors.filter")
    if found.state in ("dead", "exhausted"):
        name = found.dead_letter or f"dispatch:{found.id}"
        command = f"upkeep dlq resolve {name} --as manual_retry"
        raise ConflictError(f"dispatch {found.id} has no attempt left; run `{command}`")


def scheduled_ids(tx: Transaction, source: Source, target: str) -> list[str]:
    return tx.column(source.query(SQL.scheduled_ids), target=target)


def make_due(tx: Transaction, source: Source, actor: Actor, ids: Sequence[str]) -> list[str]:
    """Return those that were still waiting for their next attempt."""
    lock_rows(tx, source, ids, wait=True)
    waiting = tx.column(source.query(SQL.scheduled), ids=list(ids))
    if waiting:
        RowWriter(source).due_now(tx, waiting)
        record(tx, actor, "retry_requested", table=source.table.label, keys=waiting)
        events = [
            Event("DispatchRetryRequested", {"dispatchId": key, "by": actor.operator}, key)
            for key in waiting
        ]
        publish(tx, events, source.table.label)
    return waiting


def _view(rows: Query) -> Query:
    return SQL.view.format(rows=rows, entry=SQL.entry)
