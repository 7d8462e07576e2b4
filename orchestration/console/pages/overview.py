"""What needs a person now, the checks, and the signal that keeps pages up to date."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import timedelta
from typing import Annotated

import psycopg
from fastapi import APIRouter, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from orchestration.api.events import Feed
from orchestration.console.charts import charts_of
from orchestration.console.dependencies import BeforeSignIn, SignedIn, current_login
from orchestration.console.filters import PER_PAGE
from orchestration.console.rendering import render

router = APIRouter()
_SECONDS_BETWEEN_SIGNALS = 2
_ALERTS_IN_OVERVIEW = 5


@router.get("/")
def overview(request: Request, upkeep: SignedIn) -> Response:
    return render(
        request,
        "overview.html",
        status=upkeep.status(),
        checks=upkeep.health.checks(),
        failing_targets=upkeep.health.failing_targets(),
        alerts=upkeep.health.unsent_alerts(_ALERTS_IN_OVERVIEW, within=timedelta(days=1)),
        duties=upkeep.health.duties(),
        requests=upkeep.requests.find(state="unfinished"),
        charts=charts_of(upkeep.health.activity()),
    )


@router.get("/checks")
def checks(request: Request, upkeep: SignedIn) -> Response:
    states = upkeep.health.checks()
    states.sort(key=lambda each: (not each.is_red, not each.last or each.last.passed))
    return render(request, "checks.html", checks=states)


@router.get("/alerts")
def alerts(
    request: Request, upkeep: SignedIn, page: Annotated[int, Query(ge=1, le=1_000_000)] = 1
) -> Response:
    found = upkeep.health.unsent_alerts(PER_PAGE + 1, (page - 1) * PER_PAGE)
    shown, has_more = found[:PER_PAGE], len(found) > PER_PAGE
    return render(request, "alerts.html", alerts=shown, page_number=page, has_more=has_more)


@router.get("/changes", response_class=EventSourceResponse)
async def changes(
    request: Request, upkeep: BeforeSignIn, feed: Feed
) -> AsyncIterator[ServerSentEvent]:
    """The stream only says that there are new events, since their content may be personal."""

    def is_valid() -> bool:
        return bool(current_login(request, upkeep) == request.state.login)

    with suppress(psycopg.OperationalError):  # the browser connects again
        newest = await feed.newest_number()
        yield ServerSentEvent(event="listening", raw_data="-")
        while await feed.wait_for_those_after(newest, is_valid):
            newest = await feed.newest_number()
            yield ServerSentEvent(event="changed", raw_data="-")
            await asyncio.sleep(_SECONDS_BETWEEN_SIGNALS)
