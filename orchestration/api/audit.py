"""The audit trail."""

from datetime import date, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from orchestration.api.dependencies import MOST_PER_PAGE, CurrentUpkeep, Id
from orchestration.common.camel_case import CamelModel

router = APIRouter(prefix="/audit", tags=["audit"])


class Search(CamelModel):
    table: Id | None = None
    key: Id | None = None
    run_id: Id | None = None
    day: date | None = Field(None, gt=date(1970, 1, 1), lt=date(9000, 1, 1))
    limit: int = Field(100, ge=1, le=MOST_PER_PAGE)


class RecordView(CamelModel, from_attributes=True):
    number: int | None
    at: datetime
    job: str
    action: str
    table_name: str | None
    keys: list[str]
    run_id: str | None
    operator: str | None
    authentication: str | None = Field(
        description="`self-declared`, or how the operator signed in."
    )
    settings: dict[str, Any]
    details: dict[str, Any]


class Records(CamelModel):
    data: list[RecordView]


class Verification(CamelModel):
    holds: bool
    head: str
    records: int
    anchors: int
    problems: list[str]


@router.get("/records")
def find_records(given: Annotated[Search, Query()], upkeep: CurrentUpkeep) -> Records:
    """What happened to a row, in a run, or on a day, oldest first."""
    found = upkeep.audit.find(**given.model_dump(by_alias=False))
    return Records(data=list(map(RecordView.model_validate, found)))


@router.get("/verification")
def verify(upkeep: CurrentUpkeep, head: Annotated[list[Id] | None, Query()] = None) -> Verification:
    """Recompute the chain, and compare it with the heads that runs noted, and with each `head`."""
    verdict = upkeep.audit.verify(head or ())
    return Verification.model_validate(
        vars(verdict) | {"holds": not verdict.problems, "head": str(verdict.head)}
    )
