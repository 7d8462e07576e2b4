"""The audit trail, newest first and a page at a time."""

from dataclasses import dataclass
from datetime import date

from orchestration.audit.masking import spellings
from orchestration.audit.records import Record
from orchestration.common.errors import NotFoundError
from orchestration.database import Queries, Transaction
from orchestration.database.keys import meant_by
from orchestration.database.queries import identifier, join
from orchestration.settings import Settings

SQL = Queries(__file__, "trail.sql")
PER_PAGE = 50
KEYS_PER_PAGE = 200
_MOST_KEYS = 20


@dataclass(frozen=True)
class TrailSearch:
    table: str | None = None
    key: str | None = None
    operator: str | None = None
    run_id: str | None = None  # or its beginning
    action: str | None = None
    day: date | None = None
    before_id: int | None = None
    request: str | None = None  # its reference


@dataclass(frozen=True)
class Excerpt(Record):
    """A record with some of its keys: the first few, a page, or the one that was asked for."""

    rows: int


@dataclass(frozen=True)
class TrailPage:
    records: list[Excerpt]
    has_older: bool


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


def search_trail(tx: Transaction, settings: Settings, search: TrailSearch) -> TrailPage:
    tests = [getattr(SQL, f"has_{name}") for name, value in vars(search).items() if value]
    # Few records have a given key, run or request, so walking back through time is never right.
    plan = SQL.find_then_sort if search.key or search.run_id or search.request else SQL.walk_back
    ids = plan.format(tests=join(" AND ", [SQL.anything, *tests]))
    since, until = settings.day_bounds(search.day, search.day) if search.day else (None, None)
    limits = {"since": since, "until": until, "limit": PER_PAGE + 1, "most_keys": _MOST_KEYS}
    names = spellings(settings, meant_by(search.key or ""))
    found = tx.fetch(
        Excerpt, SQL.excerpts.format(ids=ids), **vars(search), **limits, spellings=names
    )
    return TrailPage(found[:PER_PAGE], len(found) > PER_PAGE)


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
