"""Dispatches that are failing but not yet dead."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from orchestration.api.dependencies import MOST_PER_PAGE, CurrentUpkeep, Id, Once, acting_as
from orchestration.common.camel_case import CamelModel
from orchestration.core.dispatches import Retried
from orchestration.delivery.webhooks.attempts import LoggedAttempt
from orchestration.delivery.webhooks.failing import DispatchView

router = APIRouter(prefix="/dispatches", tags=["failing dispatches"])


class DispatchPage(CamelModel):
    data: list[DispatchView]
    total: int
    limit: int
    offset: int


class OneDispatch(CamelModel):
    data: DispatchView
    attempts: list[LoggedAttempt]


class RetryFields(CamelModel):
    by: Id
    ids: list[Id] = Field(default_factory=list, max_length=MOST_PER_PAGE)
    target: Id | None = None


@router.get("")
def list_dispatches(
    upkeep: CurrentUpkeep,
    target: Annotated[Id | None, Query()] = None,
    limit: Annotated[int, Query(ge=1, le=MOST_PER_PAGE)] = 50,
    offset: Annotated[int, Query(ge=0, le=2**31)] = 0,
) -> DispatchPage:
    """The unresolved rows that have no dead letter, oldest first."""
    found, total = upkeep.dispatches.find(target, limit, offset)
    return DispatchPage(data=found, total=total, limit=limit, offset=offset)


@router.get("/{dispatch_id:path}")
def read_dispatch(dispatch_id: Id, upkeep: CurrentUpkeep) -> OneDispatch:
    """A row in any state, with each request that Upkeep made for it."""
    found = upkeep.dispatches.get(dispatch_id)
    return OneDispatch(data=found, attempts=upkeep.dispatches.attempts(found.id))


@router.post("/due-now", response_model=Retried)
def retry_dispatches_now(given: RetryFields, upkeep: CurrentUpkeep, once: Once) -> Any:
    """Make rows due now, by `ids` or by `target`, without waiting for their next attempt."""
    dispatches = acting_as(upkeep, given.by).dispatches
    return once(lambda: dispatches.retry(given.ids, target=given.target))
