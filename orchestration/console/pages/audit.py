"""Searching and verifying the audit trail."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from orchestration.browsing.trail import TrailSearch
from orchestration.console.dependencies import Day, Fields, Line, Number, SignedIn
from orchestration.console.pages.requests import Person, identifier_kinds
from orchestration.console.rendering import render

router = APIRouter(prefix="/audit")


class TrailFilters(Fields):
    table: Line | None = None
    key: Line | None = None
    by: Line | None = None
    run: Line | None = None
    action: Line | None = None
    day: Day | None = None
    before: Number | None = None

    @property
    def search(self) -> TrailSearch:
        run_id = self.run and self.run.lower()
        return TrailSearch(
            self.table, self.key, self.by, run_id, self.action, self.day, self.before
        )


@router.get("")
def trail(
    request: Request, upkeep: SignedIn, filters: Annotated[TrailFilters, Query()]
) -> Response:
    found, choices = upkeep.trail.search(filters.search), upkeep.trail.choices()
    return render(request, "audit.html", filters=filters, found=found, choices=choices)


@router.get("/person")
def ask_for_person(request: Request, upkeep: SignedIn) -> Response:
    return render(request, "dialogs/find_person.html", kinds=identifier_kinds(upkeep))


@router.post("/person")
def find_person(request: Request, upkeep: SignedIn, given: Annotated[Person, Form()]) -> Response:
    rows = upkeep.trail.of_person(given.identifier, kind=given.kind)
    return render(request, "dialogs/person.html", rows=rows)


@router.post("/verification")
def verify(request: Request, upkeep: SignedIn) -> Response:
    return render(request, "parts/verdict.html", verdict=upkeep.audit.verify())
