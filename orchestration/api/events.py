"""Events as a server-sent stream."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

import psycopg
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from orchestration.api.dependencies import CurrentUpkeep
from orchestration.api.errors import ErrorBody
from orchestration.api.feed import EventFeed

router = APIRouter(tags=["events"])

MOST_STREAMS = 500


async def _feed(request: Request) -> AsyncIterator[EventFeed]:
    feed: EventFeed = request.app.state.feed
    if feed.open_streams >= MOST_STREAMS:
        raise HTTPException(503, f"{MOST_STREAMS} streams are open, which is the limit")
    feed.open_streams += 1
    try:
        yield feed
    finally:
        feed.open_streams -= 1


Feed = Annotated[EventFeed, Depends(_feed)]


async def _start(
    feed: Feed,
    upkeep: CurrentUpkeep,
    last_event_id: Annotated[
        int | None, Header(ge=0, le=2**62, description="0 starts with the oldest event kept.")
    ] = None,
) -> int:
    newest = await feed.newest_number()
    if upkeep.actor.login:
        # The shared reader has all rights. Reading once as the caller checks and records its own.
        await run_in_threadpool(upkeep.server.events.after, newest, 0)
    if last_event_id and last_event_id != newest:
        following = await feed.stored_after(last_event_id, 1)
        if not following or following[0].number != last_event_id + 1:
            raise HTTPException(410, "Last-Event-ID: the events after it were pruned or lost")
    return newest if last_event_id is None else last_event_id


@router.get(
    "/events",
    response_class=EventSourceResponse,
    responses={
        410: {"model": ErrorBody, "description": "The events after that id are no longer all there"}
    },
)
async def stream_events(
    request: Request,
    feed: Feed,
    last: Annotated[int, Depends(_start)],
    follow: Annotated[
        bool, Query(description="false ends the stream once it is up to date.")
    ] = True,
) -> AsyncIterator[ServerSentEvent]:
    """Events from now on, or all after `Last-Event-ID`, with no gaps."""
    # An id without data tells a client where to resume, even if no event comes.
    yield ServerSentEvent(id=str(last))
    read = feed.wait_for_those_after if follow else feed.catch_up_after
    is_valid = request.state.is_login_valid  # from the gate
    # After a lost connection or a gap the client reconnects, and then learns of the gap.
    with suppress(psycopg.OperationalError):
        while (events := await read(last, is_valid)) and last in (0, events[0].number - 1):
            for event in events:
                yield ServerSentEvent(
                    id=str(event.number), event=event.type, raw_data=event.payload
                )
            last = events[-1].number
