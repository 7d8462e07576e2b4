"""Joins what each of the three senders has failed to send, and is still trying, into one list."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from pydantic import TypeAdapter

from orchestration.common.errors import NotApplicableError
from orchestration.database import Queries, Query, Transaction
from orchestration.database.queries import join
from orchestration.delivery.dead_letters.entries import Kind
from orchestration.delivery.dead_letters.listing import CauseGroup, ItemFilter
from orchestration.delivery.orders.failing import failing_orders
from orchestration.delivery.webhooks.failing import failing_dispatches
from orchestration.delivery.webhooks.source import Source
from orchestration.outbox.messages import failing_messages
from orchestration.settings import Settings

SQL = Queries(__file__, "failing.sql")


@dataclass(frozen=True)
class FailingItem:
    """Each sender's query has these columns, in this order."""

    kind: Kind
    item_id: str
    target: str
    cause: str
    error: str
    attempts: int
    since: datetime | None
    next_attempt_at: datetime | None
    is_paused: bool


FailingPage = tuple[list[FailingItem], list[CauseGroup]]
_PAGE = TypeAdapter(FailingPage)


def list_failing(
    tx: Transaction, settings: Settings, wanted: ItemFilter, limit: int, offset: int
) -> FailingPage:
    """A page of the items, newest first, and the causes of all that match."""
    matching = SQL.matching.format(items=_items(tx, settings), matches=wanted.conditions)
    query = SQL.page_and_causes.format(matching=matching)
    [found] = tx.tuples(query, **vars(wanted), limit=limit, offset=offset)
    return _PAGE.validate_python([part or [] for part in found])


def find_failing(
    tx: Transaction, settings: Settings, kind: Kind, item_id: str
) -> FailingItem | None:
    query = SQL.one.format(items=_items(tx, settings))
    return tx.fetch_first(FailingItem, query, kind=kind, item_id=item_id)


def _items(tx: Transaction, settings: Settings) -> Query:
    parts = [failing_orders(settings), failing_messages(settings)]
    with suppress(NotApplicableError):
        parts.append(failing_dispatches(Source.find(tx, settings)))
    return join("\nUNION ALL\n", parts)
