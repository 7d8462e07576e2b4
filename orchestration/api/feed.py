"""The one reader of events that all streams share."""

import asyncio
import time
from collections.abc import Callable

from fastapi.concurrency import run_in_threadpool

from orchestration.audit.events import StoredEvent
from orchestration.core import Upkeep

_BATCH = 500
_POLL_SECONDS = 0.5
_REMEMBERED_SECONDS = 2  # long enough for every stream that keeps up to come by
_SECONDS_BETWEEN_LOGIN_CHECKS = 2  # while no event comes

# Whether a reader's login is still what it was. None stands for a login that cannot end.
LoginCheck = Callable[[], bool] | None


class EventFeed:
    """Asks the database one question at a time. Streams that are equally far share the answer."""

    def __init__(self, upkeep: Upkeep) -> None:
        self.open_streams = 0
        self._events = upkeep.server.events
        self._turn = asyncio.Lock()
        self._answers: dict[int, tuple[list[StoredEvent], float]] = {}  # and until when it holds

    async def newest_number(self) -> int:
        async with self._turn:
            return await run_in_threadpool(self._events.newest_number)

    async def stored_after(self, number: int, limit: int = _BATCH) -> list[StoredEvent]:
        async with self._turn:
            return await run_in_threadpool(self._events.after, number, limit)

    async def wait_for_those_after(self, number: int, is_valid: LoginCheck) -> list[StoredEvent]:
        """None are returned once the reader's login has ended or changed."""
        checked_at = time.monotonic()
        while not (events := await self._shared_after(number)):
            if time.monotonic() - checked_at > _SECONDS_BETWEEN_LOGIN_CHECKS:
                if not await self._check(is_valid):
                    return []
                checked_at = time.monotonic()
            await asyncio.sleep(_POLL_SECONDS)
        return events if await self._check(is_valid) else []

    async def catch_up_after(self, number: int, is_valid: LoginCheck) -> list[StoredEvent]:
        events = await self.stored_after(number)
        return events if await self._check(is_valid) else []

    async def _check(self, is_valid: LoginCheck) -> bool:
        if is_valid is None:
            return True
        async with self._turn:
            return await run_in_threadpool(is_valid)

    async def _shared_after(self, number: int) -> list[StoredEvent]:
        async with self._turn:
            now = time.monotonic()
            self._answers = {key: kept for key, kept in self._answers.items() if kept[1] > now}
            if number not in self._answers:
                events = await run_in_threadpool(self._events.after, number, _BATCH)
                seconds = _REMEMBERED_SECONDS if events else _POLL_SECONDS
                self._answers[number] = (events, time.monotonic() + seconds)
            return self._answers[number][0]
