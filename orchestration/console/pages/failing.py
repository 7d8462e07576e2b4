"""What has failed and is still being tried, and any item's payload."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from orchestration.common.errors import NotFoundError
from orchestration.console.dependencies import ChangeForm, Fields, OncePerForm, ShortText, SignedIn
from orchestration.console.filters import PER_PAGE, Filters
from orchestration.console.rendering import notice, render
from orchestration.console.timeline import timeline
from orchestration.delivery.dead_letters.entries import Kind

router = APIRouter()


class WhichItem(Fields):
    kind: Kind
    id: ShortText


class Retry(ChangeForm):
    id: ShortText


@router.get("/failing")
def failing(request: Request, upkeep: SignedIn, filters: Annotated[Filters, Query()]) -> Response:
    items, causes = upkeep.deliveries.failing(filters.failing, PER_PAGE, filters.offset)
    return render(
        request, "failing.html", items=items, causes=causes, filters=filters, per_page=PER_PAGE
    )


@router.get("/failing/item")
def item(request: Request, upkeep: SignedIn, which: Annotated[WhichItem, Query()]) -> Response:
    found = upkeep.deliveries.failing_item(which.kind, which.id)
    moments = timeline(upkeep, which.kind, which.id)
    if found:
        return render(request, "failing_item.html", item=found, moments=moments)
    item = which.kind, which.id
    if not (fate := upkeep.deliveries.fates([item]).get(item)):
        raise NotFoundError("Upkeep knows no such item, or no longer")
    return render(request, "settled_item.html", which=which, fate=fate, moments=moments)


@router.post("/failing/retry")
def retry(upkeep: SignedIn, once: OncePerForm, given: Annotated[Retry, Form()]) -> Response:
    def make_due() -> str:
        if upkeep.dispatches.retry([given.id]).paused_targets:
            return "It is due now, but waits until its target resumes."
        return "It is due now, and the next sweep sends it."

    return notice(once(given, make_due))


@router.post("/payload")
def payload(request: Request, upkeep: SignedIn, which: Annotated[WhichItem, Form()]) -> Response:
    found = upkeep.deliveries.payload(which.kind, which.id)
    return render(request, "dialogs/payload.html", payload=found)
