"""The list of requests, and carrying one out. An identifier travels in a POST's body."""

from functools import partial
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field

from orchestration.api.dependencies import Prose
from orchestration.api.downloads import access_download
from orchestration.common.errors import ConflictError
from orchestration.common.wording import counted
from orchestration.console.dependencies import (
    ChangeForm,
    Day,
    Fields,
    OncePerForm,
    ShortText,
    SignedIn,
)
from orchestration.console.rendering import notice, redirect, render, url
from orchestration.core import Upkeep
from orchestration.privacy.access_rows import Undecided
from orchestration.privacy.progress import ErasureReport
from orchestration.privacy.register import RequestType
from orchestration.settings.privacy import Language

router = APIRouter(prefix="/requests")
_PER_PAGE = 50


class WhichRequests(Fields):
    state: Literal["unfinished", "finished"] | None = None
    page: int = Field(1, ge=1, le=1_000_000)


class PersonForm(Fields):
    identifier: Prose
    kind: ShortText = "email"
    only: list[ShortText] = Field(default_factory=list)


class Incoming(PersonForm):
    received: Day | None = None
    request: ShortText | None = None  # if it was entered before
    proposal: UUID | None = None

    @property
    def carried(self) -> dict[str, object]:
        """What each dialog hands on to the next."""
        return {name: getattr(self, name) for name in Incoming.model_fields}

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(include={"kind", "only", "received", "request"})


class IntakeForm(Incoming):
    type: RequestType
    enter_only: bool = False


class Access(Incoming):
    undecided: Undecided = "ask"
    withhold: list[ShortText] = Field(default_factory=list)
    withhold_too: Prose = ""  # one on each line
    reason: Prose = ""
    language: Language | None = None
    preview: bool = False


class ErasureForm(Incoming, ChangeForm):
    pass


def identifier_kinds(upkeep: Upkeep) -> list[str]:
    mapped = (kind for table in upkeep.privacy.data_map() for kind in table.identifiers)
    return list(dict.fromkeys(["email", "phone", *mapped]))


@router.get("")
def requests(
    request: Request, upkeep: SignedIn, which: Annotated[WhichRequests, Query()]
) -> Response:
    offset = (which.page - 1) * _PER_PAGE
    found = upkeep.requests.find(state=which.state, limit=_PER_PAGE + 1, offset=offset)
    return render(
        request,
        "requests.html",
        which=which,
        requests=found[:_PER_PAGE],
        has_more=len(found) > _PER_PAGE,
        proposals=upkeep.requests.find(state="proposed"),
    )


@router.get("/new")
def intake(
    request: Request,
    upkeep: SignedIn,
    proposal: UUID | None = None,
    entered: ShortText | None = None,
) -> Response:
    name = proposal.hex if proposal else entered
    found = upkeep.requests.get(name) if name else None
    kinds = [found.identifier_kind] if found and proposal else identifier_kinds(upkeep)
    return render(request, "dialogs/intake.html", kinds=kinds, found=found)


@router.post("/preview")
def preview(request: Request, upkeep: SignedIn, given: Annotated[IntakeForm, Form()]) -> Response:
    identifier, kind = given.identifier, given.kind
    if given.enter_only:
        entered = upkeep.requests.add(given.type, identifier, kind=kind, received=given.received)
        return redirect(request, url(f"/requests/{entered.reference}"))
    if not given.only and (found := upkeep.privacy.candidates(identifier, kind=kind)):
        return render(request, "dialogs/choose.html", given=given, candidates=found)
    if given.type == "access":
        try:
            tables, problem = (
                upkeep.privacy.review(identifier, kind=kind, undecided="omit", only=given.only),
                None,
            )
        except ConflictError as error:  # it can be registered all the same, so that its month runs
            tables, problem = [], str(error)
        return render(request, "dialogs/access.html", given=given, tables=tables, problem=problem)
    if given.proposal:
        report = upkeep.requests.preview_proposal(
            given.proposal, identifier, kind=kind, only=given.only
        )
    else:
        report = upkeep.privacy.erase(identifier, preview=True, **given.options)
    return render(request, "dialogs/erase.html", given=given, report=report)


@router.post("/access")
def hand_over(upkeep: SignedIn, given: Annotated[Access, Form()]) -> Response:
    withhold = [*given.withhold, *filter(None, map(str.strip, given.withhold_too.splitlines()))]
    more = given.model_dump(include={"undecided", "reason", "language", "preview"})
    write = partial(
        upkeep.privacy.write_access, given.identifier, withhold=withhold, **given.options, **more
    )
    return access_download(write, is_draft=given.preview)


@router.post("/erase")
def erase(
    request: Request, upkeep: SignedIn, once: OncePerForm, given: Annotated[ErasureForm, Form()]
) -> Response:
    def carry_out() -> ErasureReport:
        if given.proposal:
            return upkeep.requests.approve(
                given.proposal, given.identifier, kind=given.kind, only=given.only
            )
        return upkeep.privacy.erase(given.identifier, **given.options)

    reference = once(given, lambda: carry_out().requests[0].reference)
    return redirect(request, url(f"/requests/{reference}"))


@router.post("/propose")
def propose(upkeep: SignedIn, once: OncePerForm, given: Annotated[ErasureForm, Form()]) -> Response:
    name = once(
        given,
        lambda: (
            upkeep.requests.propose(
                given.identifier, kind=given.kind, received=given.received, request=given.request
            ).reference
        ),
    )
    return notice(f"{name} waits for a second privacy officer. Tell them whom it is about.")


@router.get("/proposals/{proposal}/decline")
def ask_to_decline(request: Request, proposal: UUID) -> Response:
    return render(request, "dialogs/decline.html")


@router.post("/proposals/{proposal}/decline")
def decline(upkeep: SignedIn, proposal: UUID, reason: Annotated[Prose, Form()] = "") -> Response:
    upkeep.requests.decline(proposal, reason)
    return notice("Declined. Nothing was erased, and the request stays open.")


@router.post("/retry")
def retry(upkeep: SignedIn, once: OncePerForm, given: Annotated[ChangeForm, Form()]) -> Response:
    def take_up() -> str:
        states = [each.state for each in upkeep.requests.retry().requests]
        return f"Took up {counted(len(states), 'erasure')}, and completed {states.count('done')}."

    return notice(once(given, take_up))
