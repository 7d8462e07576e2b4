"""The audit trail."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from orchestration.api.dependencies import MOST_PER_PAGE, CurrentUpkeep, Id
from orchestration.audit.records import Record
from orchestration.common.camel_case import CamelModel

router = APIRouter(prefix="/audit", tags=["audit"])


class Search(CamelModel):
    table: Id | None = None
    key: Id | None = None
    run_id: Id | None = None
    day: date | None = Field(None, gt=date(1970, 1, 1), lt=date(9000, 1, 1))
    limit: int = Field(100, ge=1, le=MOST_PER_PAGE)


class Records(CamelModel):
    data: list[Record]


class ChainVerification(CamelModel):
    holds: bool
    head: str
    records: int
    anchors: int
    problems: list[str]


@router.get("/records")
def find_records(given: Annotated[Search, Query()], upkeep: CurrentUpkeep) -> Records:
    """What happened to a row, in a run, or on a day, oldest first."""
    return Records(data=upkeep.audit.find(**given.model_dump(by_alias=False)))


@router.get("/verification")
def verify(
    upkeep: CurrentUpkeep, head: Annotated[list[Id] | None, Query()] = None
) -> ChainVerification:
    """Recompute the chain, and compare it with the heads that runs noted, and with each `head`."""
    verdict = upkeep.audit.verify(head or ())
    return ChainVerification.model_validate(
        vars(verdict) | {"holds": not verdict.problems, "head": str(verdict.head)}
    )
