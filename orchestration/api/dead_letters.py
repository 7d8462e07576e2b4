"""The dead letter queue."""

from datetime import timedelta
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query
from pydantic import AwareDatetime, ConfigDict, Field

from orchestration.api.dependencies import (
    MOST_PER_PAGE,
    CurrentUpkeep,
    Id,
    Once,
    Prose,
    acting_as,
)
from orchestration.common.camel_case import CamelModel
from orchestration.core import Upkeep
from orchestration.core.dead_letters import Resolved, Selection
from orchestration.delivery.dead_letters import entries, views
from orchestration.delivery.dead_letters.listing import Filter
from orchestration.delivery.dead_letters.resolution import Outcome, Resolution
from orchestration.delivery.webhooks.attempts import LoggedAttempt

router = APIRouter(prefix="/dead-letter-queue", tags=["dead letters"])


class FilterFields(CamelModel):
    kind: entries.Kind | None = None
    target: Id | None = None
    failure_status: Id | None = None
    older_than_hours: float | None = Field(None, ge=0, le=1_000_000)
    occurred_from: AwareDatetime | None = Field(None, description="By the original event's time.")
    occurred_before: AwareDatetime | None = None

    def as_filter(self, is_open: bool | None = True) -> Filter:
        age = None if self.older_than_hours is None else timedelta(hours=self.older_than_hours)
        return Filter(
            self.kind,
            self.target,
            self.failure_status,
            age,
            is_open,
            self.occurred_from,
            self.occurred_before,
        )


class PageChoice(FilterFields):
    resolved: bool | None = None
    limit: int = Field(50, ge=1, le=MOST_PER_PAGE)
    offset: int = Field(0, ge=0, le=2**31)


class DecisionFields(CamelModel):
    resolution: Resolution
    resolved_by: Id
    notes: Prose = ""
    customer_reason: Prose = ""

    def apply_to(self, chosen: list[entries.DeadLetter], upkeep: Upkeep) -> list[Outcome]:
        dead_letters = acting_as(upkeep, self.resolved_by).dead_letters
        return dead_letters.resolve(chosen, self.resolution, self.notes, self.customer_reason)


class BulkDecision(DecisionFields, FilterFields):
    # A misspelt filter must not widen the choice, nor a misspelt `preview` make it real.
    model_config = ConfigDict(extra="forbid")

    ids: list[Id] = Field(default_factory=list, max_length=10_000)
    all: bool = False
    preview: bool = False


class DeadLetterPage(CamelModel):
    data: list[views.EntryView]
    total: int
    limit: int
    offset: int


class One(CamelModel):
    data: views.EntryWithHistory
    attempts: list[LoggedAttempt]

    @classmethod
    def of(cls, name: str, upkeep: Upkeep, **more: object) -> Self:
        entry = upkeep.dead_letters.get(name)
        return cls(data=entry, attempts=upkeep.dead_letters.attempts(entry), **more)


class OneResolved(One):
    success: bool = True
    not_told: list[str]


class ManyResolved(Resolved):
    matched: list[str]


class Stats(CamelModel):
    data: views.Statistics


@router.get("")
def list_dead_letters(
    choice: Annotated[PageChoice, Query()], upkeep: CurrentUpkeep
) -> DeadLetterPage:
    """Entries, oldest first. An escalated entry counts as unresolved."""
    wanted = choice.as_filter(None if choice.resolved is None else not choice.resolved)
    found, total = upkeep.dead_letters.find(wanted, choice.limit, choice.offset)
    data = [views.EntryView.of(entry) for entry in found]
    return DeadLetterPage(data=data, total=total, limit=choice.limit, offset=choice.offset)


@router.get("/stats")
def read_statistics(upkeep: CurrentUpkeep) -> Stats:
    """Counts by cause and by resolution."""
    return Stats(data=upkeep.dead_letters.statistics())


@router.get("/{entry_id}")
def read_dead_letter(entry_id: Id, upkeep: CurrentUpkeep) -> One:
    """An entry by its id, such as `DL-17`, or by its item's id, such as `17` or `order:17`."""
    return One.of(entry_id, upkeep)


@router.patch("/{entry_id}/resolve", response_model=OneResolved)
def resolve_dead_letter(
    entry_id: Id,
    given: DecisionFields,
    upkeep: CurrentUpkeep,
    once: Once,
) -> Any:
    """Retry, cancel or escalate an entry."""

    def carry_out() -> OneResolved:
        [outcome] = given.apply_to(upkeep.dead_letters.select(Selection([entry_id])), upkeep)
        if outcome.error:
            raise outcome.error
        name = entries.exact_name(outcome.entry.reference)
        return OneResolved.of(name, upkeep, not_told=outcome.untold)

    return once(carry_out, atomic=False)


@router.post("/resolutions/bulk", response_model=ManyResolved)
def resolve_many(given: BulkDecision, upkeep: CurrentUpkeep, once: Once) -> Any:
    """Resolve entries by `ids`, by a filter, or `all`. With `preview`, only list them."""

    def carry_out() -> ManyResolved:
        chosen = upkeep.dead_letters.select(Selection(given.ids, given.as_filter(), given.all))
        done = Resolved.of([] if given.preview else given.apply_to(chosen, upkeep))
        return ManyResolved(**vars(done), matched=[entry.reference for entry in chosen])

    return once(carry_out, atomic=False)
