"""Lists and counts dead letters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import get_args

from orchestration.common.errors import UsageError
from orchestration.database import Queries, Query, Transaction
from orchestration.database.queries import compose
from orchestration.delivery.dead_letters.entries import DeadLetter, Kind

SQL = Queries(__file__, "listing.sql")


@dataclass(frozen=True)
class ItemFilter:
    """Chooses among dispatches, orders and messages. A field that is None chooses all."""

    kind: Kind | None = None
    target: str | None = None
    cause: str | None = None
    text: str | None = field(default=None, kw_only=True)  # part of the id, target, cause or error

    def __post_init__(self) -> None:
        if self.kind not in (None, *get_args(Kind)):
            raise UsageError(f"choose a kind from {', '.join(get_args(Kind))}")
        if self.text is not None and not self.text.strip():
            raise UsageError("the text to search for is blank, and would match everything")

    @property
    def conditions(self) -> Query:
        return SQL.conditions(self)


@dataclass(frozen=True)
class Filter(ItemFilter):
    """Chooses among dead letters."""

    older_than: timedelta | None = None
    is_open: bool | None = True
    # When the item came about, which may be long before it became a dead letter.
    occurred_from: datetime | None = None
    occurred_before: datetime | None = None
    numbers: list[int] | None = None
    up_to_number: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        start, end = self.occurred_from, self.occurred_before
        if not all(isinstance(t, datetime) and t.tzinfo for t in (start, end) if t is not None):
            raise UsageError("give the times of a filter as datetimes with a time zone")
        age = timedelta() if self.older_than is None else self.older_than
        if not isinstance(age, timedelta) or age < timedelta():
            raise UsageError("give older_than as a timedelta that is not negative")
        if start and end and start >= end:
            raise UsageError("the period ends before it begins")


@dataclass(frozen=True)
class CauseGroup:
    kind: Kind
    target: str
    cause: str
    count: int
    newest_number: int | None = None
    numbers: Sequence[int] = ()  # the first few


def list_entries(
    tx: Transaction, wanted: Filter, limit: int, offset: int = 0, *, newest_first: bool = False
) -> list[DeadLetter]:
    query = SQL.list.format(matches=wanted.conditions, order=compose("DESC" * newest_first))
    return tx.fetch(DeadLetter, query, **vars(wanted), limit=limit, offset=offset)


def count_entries(tx: Transaction, wanted: Filter) -> int:
    return int(tx.value(SQL.count.format(matches=wanted.conditions), **vars(wanted)))


def by_cause(tx: Transaction, wanted: Filter, most_numbers: int = 0) -> list[CauseGroup]:
    """The commonest come first. Collecting numbers needs a sort, so it is done only on request."""
    numbers = SQL.first_numbers if most_numbers else SQL.no_numbers
    query = SQL.by_cause.format(matches=wanted.conditions, numbers=numbers)
    return tx.fetch(CauseGroup, query, **vars(wanted), most=most_numbers)


def open_targets(tx: Transaction) -> list[str]:
    return tx.column("SELECT DISTINCT target FROM upkeep.dead_letters WHERE is_open ORDER BY 1")


def open_by_kind(tx: Transaction) -> dict[str, int]:
    return dict.fromkeys(get_args(Kind), 0) | dict(tx.tuples(SQL.open_by_kind))
