"""Access and erasure requests, from intake to receipt. An identifier travels in a POST's body."""

from typing import Annotated, Literal
from uuid import UUID

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field

from orchestration.api.dependencies import Prose
from orchestration.console.dependencies import Confirmation, Fields, Line, Once, SignedIn
from orchestration.console.rendering import notice, redirect, render, url, zip_download
from orchestration.core import Upkeep
from orchestration.privacy.access import Undecided
from orchestration.privacy.erasure import ErasureReport
from orchestration.wording import counted

router = APIRouter(prefix="/requests")
_PER_PAGE = 50


class Which(Fields):
    state: Literal["unfinished", "done"] | None = None
    page: int = Field(1, ge=1, le=1_000_000)


class Person(Fields):
    identifier: Prose
    kind: Line = "email"
    only: list[Line] = Field(default_factory=list)


class Intake(Person):
    type: Literal["access", "erasure"]
    proposal: UUID | None = None


class Access(Person):
    undecided: Undecided = "ask"


class Erasure(Person, Confirmation):
    proposal: UUID | None = None


class Acceptance(Confirmation):
    reason: Prose


def identifier_kinds(upkeep: Upkeep) -> list[str]:
    mapped = (kind for table in upkeep.privacy.data_map() for kind in table.identifiers)
    return list(dict.fromkeys(["email", "phone", *mapped]))


@router.get("")
def requests(request: Request, upkeep: SignedIn, which: Annotated[Which, Query()]) -> Response:
    offset = (which.page - 1) * _PER_PAGE
    found = upkeep.requests.find(state=which.state, limit=_PER_PAGE + 1, offset=offset)
    return render(
        request,
        "requests.html",
        which=which,
        requests=found[:_PER_PAGE],
        has_more=len(found) > _PER_PAGE,
        proposals=upkeep.proposals.waiting(),
    )


@router.get("/new")
def intake(request: Request, upkeep: SignedIn, proposal: UUID | None = None) -> Response:
    approving = next((each for each in upkeep.proposals.waiting() if each.id == proposal), None)
    kinds = [approving.identifier_kind] if approving else identifier_kinds(upkeep)
    return render(request, "dialogs/intake.html", kinds=kinds, approving=approving)


@router.post("/preview")
def preview(request: Request, upkeep: SignedIn, given: Annotated[Intake, Form()]) -> Response:
    if not given.only and (found := upkeep.privacy.candidates(given.identifier, kind=given.kind)):
        return render(request, "dialogs/choose.html", given=given, candidates=found)
    if given.type == "access":
        matches = upkeep.privacy.look_up(given.identifier, kind=given.kind)
        return render(request, "dialogs/access.html", given=given, matches=matches)
    if given.proposal:
        report = upkeep.proposals.preview(
            given.proposal, given.identifier, kind=given.kind, only=given.only
        )
    else:
        report = upkeep.privacy.erase(
            given.identifier, kind=given.kind, preview=True, only=given.only
        )
    return render(request, "dialogs/erase.html", given=given, report=report)


@router.post("/access")
def hand_over(upkeep: SignedIn, given: Annotated[Access, Form()]) -> Response:
    registered, content = upkeep.privacy.access(
        given.identifier, kind=given.kind, undecided=given.undecided, only=given.only
    )
    return zip_download(registered.reference, content)


@router.post("/erase")
def erase(
    request: Request, upkeep: SignedIn, once: Once, given: Annotated[Erasure, Form()]
) -> Response:
    def carry_out() -> ErasureReport:
        if given.proposal:
            return upkeep.proposals.approve(
                given.proposal, given.identifier, kind=given.kind, only=given.only
            )
        return upkeep.privacy.erase(given.identifier, kind=given.kind, only=given.only)

    reference = once(given, lambda: carry_out().requests[0].reference)
    return redirect(request, url(f"/requests/{reference}"))


@router.post("/propose")
def propose(upkeep: SignedIn, once: Once, given: Annotated[Erasure, Form()]) -> Response:
    name = once(given, lambda: upkeep.proposals.add(given.identifier, kind=given.kind).reference)
    return notice(f"{name} waits for a second privacy officer. Tell them whom it is about.")


@router.get("/proposals/{proposal}/decline")
def ask_to_decline(request: Request, proposal: UUID) -> Response:
    return render(request, "dialogs/decline.html")


@router.post("/proposals/{proposal}/decline")
def decline(upkeep: SignedIn, proposal: UUID) -> Response:
    upkeep.proposals.decline(proposal)
    return notice("Declined. Nothing was erased.")


@router.post("/retry")
def retry(upkeep: SignedIn, once: Once, given: Annotated[Confirmation, Form()]) -> Response:
    def take_up() -> str:
        states = [each.state for each in upkeep.requests.retry().requests]
        return f"Took up {counted(len(states), 'erasure')}, and completed {states.count('done')}."

    return notice(once(given, take_up))


@router.get("/{reference}")
def receipt(request: Request, upkeep: SignedIn, reference: Line) -> Response:
    return render(request, "request.html", found=upkeep.requests.get(reference))


@router.get("/{reference}/accept")
def ask_to_accept(request: Request, upkeep: SignedIn, reference: Line) -> Response:
    return render(request, "dialogs/accept.html", found=upkeep.requests.get(reference))


@router.post("/{reference}/accept")
def accept(
    upkeep: SignedIn, once: Once, reference: Line, given: Annotated[Acceptance, Form()]
) -> Response:
    accepted = once(given, lambda: upkeep.requests.accept(reference, given.reason).reference)
    return notice(f"Your reason is on the receipt of {accepted}.")
