"""Legal holds."""

from typing import Annotated, Literal
from uuid import UUID

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field

from orchestration.api.dependencies import Prose
from orchestration.common.wording import counted
from orchestration.console.dependencies import (
    ChangeForm,
    Day,
    Fields,
    OncePerForm,
    ShortText,
    SignedIn,
)
from orchestration.console.pages.requests import PersonForm, identifier_kinds
from orchestration.console.rendering import notice, render
from orchestration.core import Upkeep

router = APIRouter(prefix="/holds")
_PER_PAGE = 50


class WhichHolds(Fields):
    state: Literal["all"] | None = None
    page: int = Field(1, ge=1, le=1_000_000)


class Terms(ChangeForm):
    reason: Prose
    until: Day | None = None


class RowForm(ChangeForm):
    table: ShortText
    key: ShortText


class RowHold(RowForm, Terms):
    pass


class PersonHold(PersonForm, Terms):
    pass


@router.get("")
def holds(request: Request, upkeep: SignedIn, which: Annotated[WhichHolds, Query()]) -> Response:
    found = upkeep.holds.find(ended_too=bool(which.state))[(which.page - 1) * _PER_PAGE :]
    return render(
        request,
        "holds.html",
        which=which,
        holds=found[:_PER_PAGE],
        has_more=len(found) > _PER_PAGE,
        lost=upkeep.holds.lost(),
    )


@router.get("/row")
def ask_for_row(request: Request, upkeep: SignedIn) -> Response:
    return render(request, "dialogs/hold.html", tables=_tables(upkeep), kinds=None)


@router.post("/row")
def hold_row(upkeep: SignedIn, once: OncePerForm, given: Annotated[RowHold, Form()]) -> Response:
    def place() -> str:
        upkeep.holds.place(given.table, given.key, given.reason, until=given.until)
        return "The row is on hold, with all that belongs to it."

    return notice(once(given, place))


@router.get("/person")
def ask_for_person(request: Request, upkeep: SignedIn) -> Response:
    return render(request, "dialogs/hold.html", kinds=identifier_kinds(upkeep))


@router.post("/person")
def hold_person(
    upkeep: SignedIn, once: OncePerForm, given: Annotated[PersonHold, Form()]
) -> Response:
    def place() -> str:
        upkeep.holds.place_on_person(
            given.identifier, given.reason, kind=given.kind, until=given.until
        )
        return "The person is on hold, with the rows that they have now or get later."

    return notice(once(given, place))


@router.get("/{hold}/release")
def ask_to_release(request: Request, upkeep: SignedIn, hold: UUID) -> Response:
    found, erasures = upkeep.holds.preview_release(str(hold))
    return render(request, "dialogs/release.html", hold=found, erasures=erasures)


@router.post("/{hold}/release")
def release(
    upkeep: SignedIn, once: OncePerForm, hold: UUID, given: Annotated[ChangeForm, Form()]
) -> Response:
    def carry_out() -> str:
        _, report = upkeep.holds.release(str(hold))
        done = sum(each.state == "done" for each in report.requests)
        return "Released the hold" + (
            f", and completed {counted(done, 'erasure')}." if done else "."
        )

    return notice(once(given, carry_out))


@router.get("/{hold}/move")
def ask_to_move(request: Request, upkeep: SignedIn, hold: UUID) -> Response:
    return render(request, "dialogs/move.html", tables=_tables(upkeep))


@router.post("/{hold}/move")
def move(upkeep: SignedIn, hold: UUID, given: Annotated[RowForm, Form()]) -> Response:
    upkeep.holds.move(str(hold), given.table, given.key)
    return notice("The hold protects that row now.")


def _tables(upkeep: Upkeep) -> list[str]:
    return [each.table for each in upkeep.privacy.data_map()]
