"""Access and erasure requests. An identifier travels in the body, and never in a URL."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from orchestration.api.dependencies import MOST_PER_PAGE, CurrentUpkeep, Id, Prose, acting_as
from orchestration.camel_case import CamelModel
from orchestration.privacy.access import Undecided
from orchestration.privacy.receipts import Request, State

router = APIRouter(tags=["privacy"])


# A misspelt `preview` must not make an erasure real.
class AboutPerson(CamelModel, extra="forbid"):
    identifier: Prose
    kind: Id = "email"
    by: Id
    only: list[Id] = Field([], description="Among several people: TABLE:KEY, `all` or `none`.")


class NewAccess(AboutPerson):
    undecided: Undecided = "ask"


class NewErasure(AboutPerson):
    preview: bool = False


class NewAcceptance(CamelModel):
    by: Id
    reason: Prose


class ErasureAnswer(Request):
    preview: bool  # true: it says what would happen, and nothing has


class Requests(CamelModel):
    data: list[Request]


@router.post("/erasures")
def erase(given: NewErasure, upkeep: CurrentUpkeep) -> ErasureAnswer:
    """Erase a person's data. This cannot be undone; `preview` shows the receipt beforehand."""
    privacy = acting_as(upkeep, given.by).privacy
    [request] = privacy.erase(
        given.identifier, kind=given.kind, preview=given.preview, only=given.only
    ).requests
    return ErasureAnswer(**dict(request), preview=given.preview)


@router.post(
    "/access-requests",
    response_class=Response,
    responses={200: {"content": {"application/zip": {}}}},
)
def hand_over(given: NewAccess, upkeep: CurrentUpkeep) -> Response:
    """A ZIP file with a person's data. Its name is the request's reference."""
    privacy = acting_as(upkeep, given.by).privacy
    request, content = privacy.access(
        given.identifier, kind=given.kind, undecided=given.undecided, only=given.only
    )
    headers = {
        "Content-Disposition": f'attachment; filename="{request.reference}.zip"',
        "Cache-Control": "no-store",
    }
    return Response(content, media_type="application/zip", headers=headers)


@router.get("/requests")
def list_requests(
    upkeep: CurrentUpkeep,
    state: State | Literal["unfinished"] | None = None,
    limit: Annotated[int, Query(ge=1, le=MOST_PER_PAGE)] = 50,
    offset: Annotated[int, Query(ge=0, le=2**31)] = 0,
) -> Requests:
    """The register of requests, newest first."""
    return Requests(data=upkeep.requests.find(state=state, limit=limit, offset=offset))


@router.get("/requests/{reference}")
def read_request(reference: Id, upkeep: CurrentUpkeep) -> Request:
    """A request with its receipt."""
    return upkeep.requests.get(reference)


@router.post("/requests/{reference}/acceptance")
def accept(reference: Id, given: NewAcceptance, upkeep: CurrentUpkeep) -> Request:
    """Answer for the copies that an erasure has left, or for the delay that a hold causes."""
    return acting_as(upkeep, given.by).requests.accept(reference, given.reason)
