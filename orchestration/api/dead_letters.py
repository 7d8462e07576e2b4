"""The dead letter queue."""

from datetime import timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import ConfigDict, Field

from orchestration.api.dependencies import (
    MOST_PER_PAGE,
    CurrentDatabase,
    CurrentSettings,
    Id,
    Once,
    Prose,
)
from orchestration.audit import Origin
from orchestration.camel_case import CamelModel
from orchestration.dead_letters import entries, views
from orchestration.dead_letters.resolution import Decision, Resolution, Resolver
from orchestration.oversight.resolving import Resolved, Selection, resolve, select

router = APIRouter(prefix="/dead-letter-queue", tags=["dead letters"])


class Choice(CamelModel):
    kind: entries.Kind | None = None
    target: Id | None = None
    failure_status: Id | None = None
    older_than_hours: float | None = Field(None, ge=0, le=1_000_000)

    def as_filter(self, is_open: bool | None = True) -> entries.Filter:
        age = None if self.older_than_hours is None else timedelta(hours=self.older_than_hours)
        return entries.Filter(self.kind, self.target, self.failure_status, age, is_open)


class PageChoice(Choice):
    resolved: bool | None = None
    limit: int = Field(50, ge=1, le=MOST_PER_PAGE)
    offset: int = Field(0, ge=0, le=2**31)


class DecisionFields(CamelModel):
    resolution: Resolution
    resolved_by: Id
    notes: Prose = ""

    @property
    def decision(self) -> Decision:
        return Decision(self.resolution, self.resolved_by, self.notes)


class BulkDecision(DecisionFields, Choice):
    # A misspelt filter must not widen the choice, nor a misspelt `preview` make it real.
    model_config = ConfigDict(extra="forbid")

    ids: list[Id] = Field(default_factory=list, max_length=10_000)
    all: bool = False
    preview: bool = False


class Page(CamelModel):
    data: list[views.EntryView]
    total: int
    limit: int
    offset: int


class One(CamelModel):
    data: views.EntryWithHistory


class OneResolved(One):
    success: bool = True
    not_told: list[str]


class ManyResolved(Resolved):
    matched: list[str]


class Stats(CamelModel):
    data: views.Statistics


@router.get("")
def list_dead_letters(choice: Annotated[PageChoice, Query()], database: CurrentDatabase) -> Page:
    """Entries, oldest first. An escalated entry counts as unresolved."""
    wanted = choice.as_filter(None if choice.resolved is None else not choice.resolved)
    with database.transaction(read_only=True) as tx:
        found = entries.list_entries(tx, wanted, choice.limit, choice.offset)
        total = entries.count_entries(tx, wanted)
    data = [views.EntryView.of(entry) for entry in found]
    return Page(data=data, total=total, limit=choice.limit, offset=choice.offset)


@router.get("/stats")
def read_statistics(database: CurrentDatabase) -> Stats:
    """Counts by cause and by resolution."""
    with database.transaction(read_only=True) as tx:
        return Stats(data=views.statistics(tx))


@router.get("/{entry_id}")
def read_dead_letter(entry_id: Id, database: CurrentDatabase) -> One:
    """An entry by its id, such as `DL-17`, or by its order's or dispatch's id."""
    with database.transaction(read_only=True) as tx:
        return One(data=views.with_history(tx, entries.find_entry(tx, entry_id)))


@router.patch("/{entry_id}/resolve", response_model=OneResolved)
def resolve_dead_letter(
    entry_id: Id,
    given: DecisionFields,
    database: CurrentDatabase,
    settings: CurrentSettings,
    once: Once,
) -> Any:
    """Retry, cancel or escalate an entry."""

    def carry_out() -> OneResolved:
        with database.transaction(read_only=True) as tx:
            entry = entries.find_entry(tx, entry_id)
        [outcome] = resolve(Resolver(database, settings, Origin("api"), given.decision), [entry])
        if outcome.error:
            raise outcome.error
        now = read_dead_letter(entry.reference, database)
        return OneResolved(data=now.data, not_told=outcome.untold)

    return once(carry_out, atomic=False)


@router.post("/resolutions/bulk", response_model=ManyResolved)
def resolve_many(
    given: BulkDecision, database: CurrentDatabase, settings: CurrentSettings, once: Once
) -> Any:
    """Resolve entries by `ids`, by a filter, or `all`. With `preview`, only list them."""

    def carry_out() -> ManyResolved:
        with database.transaction(read_only=True) as tx:
            chosen = select(tx, Selection(given.ids, given.as_filter(), given.all))
        resolver = Resolver(database, settings, Origin("api"), given.decision)
        done = Resolved.of([] if given.preview else resolve(resolver, chosen))
        return ManyResolved(**vars(done), matched=[entry.reference for entry in chosen])

    return once(carry_out, atomic=False)
