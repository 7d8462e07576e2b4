"""Access and erasure requests. An identifier travels in the body, and never in a URL."""

from datetime import date
from functools import partial
from typing import Annotated

import fastapi
from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse
from pydantic import Field

from orchestration.api.dependencies import MOST_PER_PAGE, CurrentUpkeep, Id, Prose, acting_as
from orchestration.api.downloads import access_download
from orchestration.common.camel_case import CamelModel
from orchestration.privacy.access_rows import Undecided
from orchestration.privacy.receipts import StateFilter, reference
from orchestration.privacy.recipients import CONFIRM_PATH
from orchestration.privacy.register import Request, RequestType
from orchestration.privacy.reply.letters import Subject
from orchestration.settings.privacy import Language

router = APIRouter(tags=["privacy"])


# A misspelt `preview` must not make an erasure real.
class IntakeFields(CamelModel, extra="forbid"):
    identifier: Prose
    kind: Id = "email"
    by: Id
    received: date | None = Field(
        None, gt=date(1970, 1, 1), description="Its month runs from this day."
    )


class NewRequest(IntakeFields):
    type: RequestType


class AboutPerson(IntakeFields):
    request: Id | None = Field(None, description="If it was entered under another identifier.")
    preview: bool = False
    only: list[Id] = Field([], description="Among several people: TABLE:KEY, `all` or `none`.")


class NewAccess(AboutPerson):
    undecided: Undecided = "ask"
    withhold: list[Id] = Field([], description="Rows to keep out of the file, as TABLE:KEY.")
    reason: Prose = ""
    language: Language | None = None


class ReasonFields(CamelModel):
    by: Id
    reason: Prose


class Withdrawal(CamelModel):
    by: Id
    reason: Prose = ""


class IdentityCheck(CamelModel):
    by: Id
    how: Prose


class NewConfirmation(CamelModel):
    by: Id
    recipient: Id


class Confirmed(CamelModel):
    reference: str
    recipient: str


class ErasureAnswer(Request):
    preview: bool  # true: it says what would happen, and nothing has


class RequestList(CamelModel):
    data: list[Request]


@router.post("/erasures")
def erase(given: AboutPerson, upkeep: CurrentUpkeep) -> ErasureAnswer:
    """Erase a person's data. This cannot be undone; `preview` shows the receipt beforehand."""
    privacy = acting_as(upkeep, given.by).privacy
    [request] = privacy.erase(
        given.identifier,
        kind=given.kind,
        preview=given.preview,
        only=given.only,
        received=given.received,
        request=given.request,
    ).requests
    return ErasureAnswer(**dict(request), preview=given.preview)


@router.post(
    "/access-requests",
    response_class=Response,
    responses={200: {"content": {"application/zip": {}}}},
)
def hand_over(given: NewAccess, upkeep: CurrentUpkeep) -> Response:
    """A ZIP file with a person's data. Its name is the request's reference."""
    options = given.model_dump(by_alias=False, exclude={"identifier", "by"})
    write = partial(acting_as(upkeep, given.by).privacy.write_access, given.identifier, **options)
    return access_download(write, is_draft=given.preview)


@router.post("/requests", status_code=201)
def add_request(given: NewRequest, upkeep: CurrentUpkeep) -> Request:
    """Enter a request, and do nothing about it yet. One that is unanswered is not doubled."""
    requests = acting_as(upkeep, given.by).requests
    return requests.add(given.type, given.identifier, kind=given.kind, received=given.received)


@router.get("/requests")
def list_requests(
    upkeep: CurrentUpkeep,
    state: StateFilter | None = None,
    limit: Annotated[int, Query(ge=1, le=MOST_PER_PAGE)] = 50,
    offset: Annotated[int, Query(ge=0, le=2**31)] = 0,
) -> RequestList:
    """The register of requests, newest first."""
    return RequestList(data=upkeep.requests.find(state=state, limit=limit, offset=offset))


@router.get("/requests/{reference}")
def read_request(reference: Id, upkeep: CurrentUpkeep) -> Request:
    """A request with its receipt."""
    return upkeep.requests.get(reference)


@router.post("/requests/{reference}/acceptance")
def accept(reference: Id, given: ReasonFields, upkeep: CurrentUpkeep) -> Request:
    """Answer for the copies that an erasure has left, or for the delay that a hold causes."""
    return acting_as(upkeep, given.by).requests.accept(reference, given.reason)


@router.post("/requests/{reference}/verification")
def verify(reference: Id, given: IdentityCheck, upkeep: CurrentUpkeep) -> Request:
    """Note how the person's identity was checked."""
    return acting_as(upkeep, given.by).requests.verify(reference, given.how)


@router.post("/requests/{reference}/extension")
def extend(reference: Id, given: ReasonFields, upkeep: CurrentUpkeep) -> Request:
    """Extend a request by two months."""
    return acting_as(upkeep, given.by).requests.extend(reference, given.reason)


@router.post("/requests/{reference}/refusal")
def refuse(reference: Id, given: ReasonFields, upkeep: CurrentUpkeep) -> Request:
    """Refuse a request that has not been carried out."""
    return acting_as(upkeep, given.by).requests.refuse(reference, given.reason)


@router.post("/requests/{reference}/withdrawal")
def withdraw(reference: Id, given: Withdrawal, upkeep: CurrentUpkeep) -> Request:
    """Note that the person has withdrawn a request."""
    return acting_as(upkeep, given.by).requests.withdraw(reference, given.reason)


@router.post("/requests/{reference}/confirmation")
def confirm(reference: Id, given: NewConfirmation, upkeep: CurrentUpkeep) -> Request:
    """Say, under your name, that a recipient has erased what it had."""
    return acting_as(upkeep, given.by).requests.confirm(reference, given.recipient)


@router.get("/requests/{reference}/letter", response_class=PlainTextResponse)
def letter(
    reference: Id,
    upkeep: CurrentUpkeep,
    about: Subject | None = None,
    language: Language | None = None,
) -> str:
    """The reply, as plain text."""
    return upkeep.requests.letter(reference, about=about, language=language)


@router.post(CONFIRM_PATH)
def confirm_with_token(http: fastapi.Request, upkeep: CurrentUpkeep) -> Confirmed:
    """For a recipient that has answered 202. The bearer token is the one in its webhook."""
    asked = upkeep.requests.confirm_with_token(http.headers["Authorization"].split()[-1])
    return Confirmed(reference=reference(asked.request), recipient=asked.recipient)
