"""The one reader of events that all streams share."""

import asyncio
import time

from fastapi.concurrency import run_in_threadpool

from orchestration.audit.events import StoredEvent
from orchestration.core import Upkeep

_BATCH = 500
_POLL_SECONDS = 0.5
_REMEMBERED_SECONDS = 2  # long enough for every stream that keeps up to come by


class EventFeed:
    """Asks the database one question at a time. Streams that are equally far share the answer."""

    def __init__(self, upkeep: Upkeep) -> None:
        self.open_streams = 0
        self._events = upkeep.events
        self._turn = asyncio.Lock()
        self._answers: dict[int, tuple[list[StoredEvent], float]] = {}  # and until when it holds

    async def newest_number(self) -> int:
        async with self._turn:
            return await run_in_threadpool(self._events.newest_number)

    async def stored_after(self, number: int, limit: int = _BATCH) -> list[StoredEvent]:
        async with self._turn:
            return await run_in_threadpool(self._events.after, number, limit)

    async def wait_for_those_after(self, number: int) -> list[StoredEvent]:
        while not (events := await self._shared_after(number)):
            await asyncio.sleep(_POLL_SECONDS)
        return events

    async def _shared_after(self, number: int) -> list[StoredEvent]:
        async with self._turn:
            now = time.monotonic()
            self._answers = {key: kept for key, kept in self._answers.items() if kept[1] > now}
            if number not in self._answers:
                events = await run_in_threadpool(self._events.after, number, _BATCH)
                seconds = _REMEMBERED_SECONDS if events else _POLL_SECONDS
                self._answers[number] = (events, time.monotonic() + seconds)
            return self._answers[number][0]
