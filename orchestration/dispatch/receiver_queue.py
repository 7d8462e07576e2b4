"""One leased receiver: its waiting rows, its limits, and its targets' failure streaks."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from orchestration.dispatch.claims import Want
from orchestration.dispatch.model import Dispatch, Result
from orchestration.settings.delivery import DispatchSettings, ReceiverSettings

# A row that has waited this long is read again, in case the application has resolved it.
_FRESH_SECONDS = 2


class ReceiverQueue:
    def __init__(
        self,
        settings: DispatchSettings,
        send: Callable[[Dispatch], Awaitable[Result | None]],
        wake: asyncio.Event,
        tasks: asyncio.TaskGroup,
        receiver: str,
        streaks: dict[str, int],
    ) -> None:
        limits = settings.receivers.get(receiver, ReceiverSettings())
        rate = limits.rate or settings.rate
        self.receiver = receiver
        self.opened_at = time.monotonic()
        self.closing = False
        self.waiting: deque[Dispatch] = deque()
        self.in_flight: set[str] = set()
        self._concurrency = limits.concurrency or settings.concurrency
        self._interval = 1 / rate if rate else 0
        # The receiver's last holder may have sent just now.
        self._next_start = self.opened_at + self._interval
        self._pausing = settings.pausing
        self._streaks = streaks
        self._changed_streaks: set[str] = set()
        self._send = send
        self._wake = wake
        self._tasks = tasks
        self._workers: set[asyncio.Task[None]] = set()
        self._depth = 2 * self._concurrency
        self._asked_for = 0
        self._filled_at = self.opened_at
        wake.set()  # to claim its first rows

    @property
    def is_idle(self) -> bool:
        return not self.waiting and not self.in_flight

    def unfinished(self) -> list[str]:
        return [*self.in_flight, *(dispatch.row.id for dispatch in self.waiting)]

    def close(self) -> None:
        self.closing = True
        self.waiting.clear()

    def abandon(self) -> None:
        """Stop waiting for the requests in flight."""
        for worker in self._workers:
            worker.cancel()

    def want(self, targets: Sequence[str], deepest: int) -> Want:
        """What to claim next. Call it once between two exchanges."""
        if self.waiting and time.monotonic() - self._filled_at > _FRESH_SECONDS:
            self.waiting = deque(dispatch for dispatch in self.waiting if dispatch.is_probe)
            self._depth = 2 * self._concurrency
        self._depth = min(self._depth, max(deepest, self._concurrency))
        is_low = len(self.waiting) <= self._depth // 2
        self._asked_for = self._depth - len(self.waiting) if is_low else 0
        open_targets = [target for target in targets if not self._is_paused(target)]
        return Want(self.receiver, open_targets, self._asked_for)

    def feed(self, dispatches: Sequence[Dispatch], picked: int) -> None:
        if self._asked_for and picked >= self._asked_for:
            if len(self.waiting) <= self._depth // 4:  # it nearly ran dry, with more to send
                self._depth *= 2
            if not dispatches:
                self._wake.set()
        if not dispatches or self.closing:
            return
        self.waiting.extend(dispatches)
        self._filled_at = time.monotonic()
        for _ in range(min(self._concurrency - len(self._workers), len(self.waiting))):
            self._workers.add(self._tasks.create_task(self._work()))

    def take_changed_streaks(self) -> dict[tuple[str, str], int]:
        changed, self._changed_streaks = self._changed_streaks, set()
        return {(self.receiver, target): self._streaks.get(target, 0) for target in changed}

    def forget_streak(self, target: str) -> None:
        self._streaks.pop(target, None)

    def _is_paused(self, target: str) -> bool:
        return self._streaks.get(target, 0) >= self._pausing.after_failures

    async def _work(self) -> None:
        while self.waiting:
            if self._interval and (early := self._next_start - time.monotonic()) > 0:
                await asyncio.sleep(min(early, 1))
                continue
            dispatch = self.waiting.popleft()
            if len(self.waiting) == self._depth // 2:
                self._wake.set()
            if self._is_paused(dispatch.row.target) and not dispatch.is_probe:
                continue
            self._next_start = time.monotonic() + self._interval
            self.in_flight.add(dispatch.row.id)
            result = await self._send(dispatch)
            self.in_flight.remove(dispatch.row.id)
            if result and self._pausing.enabled and not result.unusable:
                self._count(dispatch.row.target, result)
        self._workers.discard(asyncio.current_task())
        self._wake.set()

    def _count(self, target: str, result: Result) -> None:
        if result.target_is_down:
            self._streaks[target] = self._streaks.get(target, 0) + 1
            self._changed_streaks.add(target)
        elif self._streaks.pop(target, 0):
            self._changed_streaks.add(target)
