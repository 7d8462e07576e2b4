"""Events as a server-sent stream."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

import psycopg
from fastapi import APIRouter, Header, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from orchestration.api.dependencies import CurrentUpkeep
from orchestration.api.errors import Problem
from orchestration.audit.events import events_after, newest_number
from orchestration.database import Database

router = APIRouter(tags=["events"])

_MOST_STREAMS = 32  # each keeps a connection to the database
_BATCH = 500
_POLL_SECONDS = 0.5
_POLLS_BETWEEN_SIGNS_OF_LIFE = 30


@router.get(
    "/events",
    response_class=StreamingResponse,
    responses={
        200: {"content": {"text/event-stream": {}}},
        410: {"model": Problem, "description": "The events after that id are no longer all there"},
    },
)
def stream_events(
    request: Request,
    upkeep: CurrentUpkeep,
    last_event_id: Annotated[
        int | None, Header(ge=0, le=2**62, description="0 starts with the oldest event kept.")
    ] = None,
    follow: Annotated[
        bool, Query(description="false ends the stream once it is up to date.")
    ] = True,
) -> StreamingResponse:
    """Events from now on, or all after `Last-Event-ID`, with no gaps."""
    if request.app.state.streams >= _MOST_STREAMS:
        raise HTTPException(503, f"{_MOST_STREAMS} streams are open, which is the limit")
    database = upkeep.database
    newest = newest_number(database)
    if last_event_id and last_event_id != newest:
        following = events_after(database, last_event_id, 1)
        if not following or following[0].number != last_event_id + 1:
            raise HTTPException(410, "Last-Event-ID: the events after it were pruned or lost")
    after = newest if last_event_id is None else last_event_id
    return StreamingResponse(
        _stream(request, database, after, follow),
        media_type="text/event-stream",
        headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"},
    )


async def _stream(
    request: Request, database: Database, after: int, follow: bool
) -> AsyncIterator[str]:
    request.app.state.streams += 1
    try:
        # An id without data tells a client where to resume, even if no event comes.
        yield f"id: {after}\n\n"
        idle_polls = 0
        with suppress(psycopg.OperationalError):  # the client reconnects
            while (
                events := await run_in_threadpool(events_after, database, after, _BATCH)
            ) or follow:
                if events:
                    after = events[-1].number
                    yield "".join(
                        f"id: {event.number}\nevent: {event.type}\ndata: {event.payload}\n\n"
                        for event in events
                    )
                    continue
                idle_polls += 1
                if idle_polls % _POLLS_BETWEEN_SIGNS_OF_LIFE == 0:
                    yield ": alive\n\n"
                await asyncio.sleep(_POLL_SECONDS)
    finally:
        request.app.state.streams -= 1
