"""Searching and verifying the audit trail."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Path, Query, Request, Response
from pydantic import field_validator

from orchestration.audit.trail import KEYS_PER_PAGE, TrailFilter
from orchestration.console.dependencies import Day, Fields, Number, ShortText, SignedIn
from orchestration.console.filters import PER_PAGE
from orchestration.console.pages.requests import PersonForm, identifier_kinds
from orchestration.console.rendering import render

router = APIRouter(prefix="/audit")


class TrailFields(Fields):
    table: ShortText | None = None
    key: ShortText | None = None
    by: ShortText | None = None
    run: ShortText | None = None
    action: ShortText | None = None
    day: Day | None = None
    before: Number | None = None
    request: ShortText | None = None

    @field_validator("request")
    @classmethod
    def _as_reference(cls, typed: str) -> str:
        """A request's whole id, as a record's details show it, will do for the reference."""
        digits = typed.lower().removeprefix("req-").replace("-", "")
        if not re.fullmatch(r"[0-9a-f]{10}|[0-9a-f]{32}", digits):
            raise ValueError("write a reference like REQ-1a2b3c4d5e")
        return f"REQ-{digits[:10]}"

    @property
    def wanted(self) -> TrailFilter:
        return TrailFilter(
            self.table,
            self.key,
            self.by,
            start_of_run_id=self.run and self.run.lower(),
            action=self.action,
            day=self.day,
            before_id=self.before,
            request=self.request,
        )


@router.get("")
def trail(request: Request, upkeep: SignedIn, filters: Annotated[TrailFields, Query()]) -> Response:
    found = upkeep.audit.search(filters.wanted, PER_PAGE + 1, newest_first=True, most_keys=3)
    return render(
        request,
        "audit.html",
        filters=filters,
        records=found[:PER_PAGE],
        has_older=len(found) > PER_PAGE,
        choices=upkeep.audit.choices(),
    )


@router.get("/records/{record_id}")
def one_record(
    request: Request,
    upkeep: SignedIn,
    record_id: Annotated[Number, Path()],
    page: Annotated[int, Query(ge=1, le=1_000_000)] = 1,
) -> Response:
    record, skipped = upkeep.audit.get(record_id, page), (page - 1) * KEYS_PER_PAGE
    return render(request, "audit_record.html", record=record, page_number=page, skipped=skipped)


@router.get("/person")
def ask_for_person(request: Request, upkeep: SignedIn) -> Response:
    return render(request, "dialogs/find_person.html", kinds=identifier_kinds(upkeep))


@router.post("/person")
def find_person(
    request: Request, upkeep: SignedIn, given: Annotated[PersonForm, Form()]
) -> Response:
    rows = upkeep.audit.rows_of_person(given.identifier, kind=given.kind)
    return render(request, "dialogs/person.html", rows=rows)


@router.post("/verification")
def verify(request: Request, upkeep: SignedIn) -> Response:
    return render(request, "parts/verdict.html", verdict=upkeep.audit.verify())
