"""Legal holds."""

from datetime import date, datetime
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query
from pydantic import Field

from orchestration.api.dependencies import CurrentUpkeep, Id, Once, Prose, acting_as
from orchestration.common.camel_case import CamelModel
from orchestration.privacy.register import Request

router = APIRouter(prefix="/holds", tags=["holds"])


class HoldView(CamelModel, from_attributes=True):
    id: UUID
    table_name: str
    row_key: str
    reason: str
    placed_by: str
    placed_at: datetime
    ends_at: datetime | None
    released_at: datetime | None
    released_by: str | None
    active: bool
    rows: list[str] = Field(description="Those of a held person.")


class NewHold(CamelModel, extra="forbid"):
    table: Id
    key: Id
    reason: Prose
    by: Id
    until: date | None = Field(None, lt=date(9000, 1, 1), gt=date(1970, 1, 1))


class Release(CamelModel):
    by: Id


class ReleasePreview(CamelModel):
    erasures: list[Request] = Field(description="Each with what it would erase.")


class HoldList(CamelModel):
    data: list[HoldView]
    lost: dict[str, str] = Field(description="By id, why a hold no longer finds its row.")


class Released(CamelModel):
    data: HoldView
    erasures: list[Request]


@router.get("")
def list_holds(
    upkeep: CurrentUpkeep, ended_too: Annotated[bool, Query(alias="all")] = False
) -> HoldList:
    """The holds in force; with `all`, released and ended ones too."""
    holds = upkeep.holds.find(ended_too=ended_too)
    return HoldList(data=list(map(HoldView.model_validate, holds)), lost=upkeep.holds.lost())


@router.post("", status_code=201, response_model=HoldView)
def place_hold(given: NewHold, upkeep: CurrentUpkeep, once: Once) -> Any:
    """Put a row on hold, with all that belongs to it."""

    def place() -> HoldView:
        holds = acting_as(upkeep, given.by).holds
        return HoldView.model_validate(
            holds.place(given.table, given.key, given.reason, until=given.until)
        )

    return once(place, atomic=False)


@router.get("/{hold_id}/release")
def preview_release(hold_id: Id, upkeep: CurrentUpkeep) -> ReleasePreview:
    """What releasing a hold would erase. Nothing is changed."""
    return ReleasePreview(erasures=acting_as(upkeep, "preview").holds.preview_release(hold_id)[1])


@router.post("/{hold_id}/release")
def release_hold(hold_id: Id, given: Release, upkeep: CurrentUpkeep) -> Released:
    """Release a hold, and complete the erasures that waited for it."""
    hold, report = acting_as(upkeep, given.by).holds.release(hold_id)
    return Released(data=HoldView.model_validate(hold), erasures=report.requests)
