"""Dead letters and failing items of all three kinds, as one list."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import TypeAdapter

from orchestration.common.errors import NotApplicableError
from orchestration.common.redaction import PLAIN_CODE
from orchestration.database import Queries, Query, Transaction
from orchestration.database.queries import Template, join, literal
from orchestration.delivery.dead_letters.entries import Entry, Kind, reference
from orchestration.delivery.webhooks.source import Source
from orchestration.outbox.messages import conditions
from orchestration.settings import Settings

SQL = Queries(__file__, "listing.sql")
PER_PAGE = 50
_MOST_CAUSES = 8


@dataclass(frozen=True)
class Search:
    kind: Kind | None = None
    target: str | None = None
    cause: str | None = None
    text: str | None = None  # part of the id, target, cause or error
    # These three are for dead letters alone.
    is_open: bool = True
    numbers: list[int] = field(default_factory=list)
    up_to_number: int | None = None


@dataclass(frozen=True)
class Item:
    number: int | None  # of its dead letter
    kind: Kind
    item_id: str
    target: str
    cause: str
    error: str
    attempts: int
    since: datetime | None
    next_attempt_at: datetime | None
    resolution: str | None
    is_paused: bool

    @property
    def reference(self) -> str | None:
        return reference(self.number) if self.number else None


@dataclass(frozen=True)
class Cause:
    kind: Kind
    target: str
    cause: str
    count: int


@dataclass(frozen=True)
class Summary:
    """Of all that match."""

    total: int
    newest_number: int | None
    kinds: list[Kind]
    commonest: list[Cause]
    other_causes: int


@dataclass(frozen=True)
class Listing:
    items: list[Item]
    summary: Summary


@dataclass(frozen=True)
class Restart:
    """An attempt to get an order going again."""

    number: int
    step: str
    cause: str | None
    at: datetime


@dataclass(frozen=True)
class _Group(Cause):
    newest_number: int | None


_GROUPS_AND_PAGE = TypeAdapter(tuple[list[_Group], list[Item]])


def list_dead(tx: Transaction, search: Search, page: int) -> Listing:
    return _listing(tx, SQL.dead_listing, SQL.dead, search, page)


def list_failing(tx: Transaction, settings: Settings, search: Search, page: int) -> Listing:
    return _listing(tx, SQL.failing_listing, _failing(tx, settings), search, page)


def find_failing(tx: Transaction, settings: Settings, kind: Kind, item_id: str) -> Item | None:
    query = SQL.one.format(items=_failing(tx, settings))
    return tx.fetch_first(Item, query, kind=kind, item_id=item_id)


def dead_entries(tx: Transaction, search: Search, limit: int) -> list[Entry]:
    query = SQL.entries.format(matching=_matching(SQL.dead, search))
    return tx.fetch(Entry, query, **vars(search), limit=limit)


def restarts(tx: Transaction, order_id: str) -> list[Restart]:
    return tx.fetch(Restart, SQL.restarts, order_id=order_id, plain_code=PLAIN_CODE)


def _failing(tx: Transaction, settings: Settings) -> Query:
    orders = SQL.failing_orders.format(
        target=literal(settings.orders.workflow_type), plain_code=literal(PLAIN_CODE)
    )
    parts: list[Query] = [orders, SQL.failing_messages.format(**conditions(settings))]
    with suppress(NotApplicableError):
        parts.append(Source.find(tx, settings).query(SQL.failing_dispatches))
    return join("\nUNION ALL\n", parts)


def _matching(items: Query, search: Search) -> Query:
    given = ("kind", "target", "cause", "text", "numbers", "up_to_number")
    tests = [getattr(SQL, f"has_{name}") for name in given if getattr(search, name)]
    return SQL.matching.format(items=items, tests=join(" AND ", [SQL.anything, *tests]))


def _listing(
    tx: Transaction, listing: Template, items: Query, search: Search, page: int
) -> Listing:
    query = listing.format(matching=_matching(items, search), groups=SQL.groups)
    [found] = tx.tuples(query, **vars(search), limit=PER_PAGE, offset=(page - 1) * PER_PAGE)
    groups, shown = _GROUPS_AND_PAGE.validate_python([part or [] for part in found])
    summary = Summary(
        total=sum(group.count for group in groups),
        newest_number=max((group.newest_number or 0 for group in groups), default=None),
        kinds=sorted({group.kind for group in groups}),
        commonest=list(groups[:_MOST_CAUSES]),
        other_causes=len(groups[_MOST_CAUSES:]),
    )
    return Listing(shown, summary)
