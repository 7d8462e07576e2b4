"""What needs a person now, the checks, and the signal that keeps pages up to date."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import psycopg
from fastapi import APIRouter, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from orchestration.api.events import Feed
from orchestration.console.charts import charts_of
from orchestration.console.dependencies import SignedIn
from orchestration.console.rendering import render

router = APIRouter()
_SECONDS_BETWEEN_SIGNALS = 2


@router.get("/")
def overview(request: Request, upkeep: SignedIn) -> Response:
    return render(
        request,
        "overview.html",
        status=upkeep.status(),
        checks=upkeep.overview.checks(),
        pauses=upkeep.overview.pauses(),
        duties=upkeep.overview.duties(),
        requests=upkeep.requests.find(state="unfinished"),
        proposals=upkeep.proposals.waiting(),
        charts=charts_of(upkeep.overview.activity()),
    )


@router.get("/checks")
def checks(request: Request, upkeep: SignedIn) -> Response:
    states = upkeep.overview.checks()
    states.sort(key=lambda each: (not each.is_red, not each.last or each.last.passed))
    return render(request, "checks.html", checks=states)


@router.get("/changes", response_class=EventSourceResponse)
async def changes(feed: Feed) -> AsyncIterator[ServerSentEvent]:
    """It says that there are new events, and nothing of them, since they may be personal data."""
    with suppress(psycopg.OperationalError):  # the browser connects again
        newest = await feed.newest_number()
        yield ServerSentEvent(event="listening", raw_data="-")
        while await feed.wait_for_those_after(newest):
            newest = await feed.newest_number()
            yield ServerSentEvent(event="changed", raw_data="-")
            await asyncio.sleep(_SECONDS_BETWEEN_SIGNALS)
