"""Searches the audit trail."""

from dataclasses import dataclass
from datetime import date

from orchestration.audit.masking import spellings
from orchestration.audit.records import Record
from orchestration.common.errors import NotFoundError
from orchestration.database import Queries, Transaction
from orchestration.database.keys import meant_by
from orchestration.database.queries import compose, identifier
from orchestration.settings import Settings

SQL = Queries(__file__, "trail.sql")
KEYS_PER_PAGE = 200
NO_LIMIT = 2**31 - 1


@dataclass(frozen=True)
class TrailFilter:
    table: str | None = None
    key: str | None = None
    operator: str | None = None
    run_id: str | None = None
    start_of_run_id: str | None = None
    action: str | None = None
    day: date | None = None
    last_day: date | None = None  # makes `day` the first of several
    before_id: int | None = None
    request: str | None = None  # its reference


@dataclass(frozen=True)
class Excerpt(Record):
    """A record with some of its keys: the first ones, a page, or the one that was asked for."""

    rows: int


@dataclass(frozen=True)
class Choices:
    """The values that occur in the trail."""

    tables: list[str]
    operators: list[str]
    actions: list[str]


@dataclass(frozen=True)
class NamedRow:
    table: str
    key: str  # as the trail has it, so perhaps masked


def find_records(
    tx: Transaction,
    settings: Settings,
    wanted: TrailFilter,
    limit: int,
    *,
    newest_first: bool = False,
    most_keys: int = NO_LIMIT,
) -> list[Excerpt]:
    # Few records have a given key, run or request, so walking through time is never right for them.
    is_rare = wanted.key or wanted.run_id or wanted.start_of_run_id or wanted.request
    plan, order = SQL.find_then_sort if is_rare else SQL.walk, compose("DESC" * newest_first)
    ids = plan.format(tests=SQL.conditions(wanted), order=order)
    first, last = wanted.day, wanted.last_day or wanted.day
    since, until = settings.day_bounds(first, last) if first and last else (None, None)
    limits = {"since": since, "until": until, "limit": limit, "most_keys": most_keys}
    names = [] if wanted.key is None else spellings(settings, meant_by(wanted.key))
    query = SQL.excerpts.format(ids=ids, order=order)
    return tx.fetch(Excerpt, query, **vars(wanted), **limits, spellings=names)


def get_record(tx: Transaction, record_id: int, page: int) -> Excerpt:
    last = page * KEYS_PER_PAGE
    bounds = {"first": last - KEYS_PER_PAGE + 1, "last": last}
    if not (found := tx.fetch_first(Excerpt, SQL.one_record, id=record_id, **bounds)):
        raise NotFoundError("there is no such record; it may have been pruned")
    if page > 1 and not found.keys:
        raise NotFoundError("the record does not have that many keys")
    return found


def choices(tx: Transaction) -> Choices:
    def values_of(column: str) -> list[str]:
        return tx.column(SQL.distinct_values.format(column=identifier(column)))

    return Choices(values_of("table_name"), values_of("operator"), values_of("action"))
