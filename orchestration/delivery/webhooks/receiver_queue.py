"""One leased receiver: its waiting rows, and the workers that send them within its limits."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Sequence, Set

from orchestration.delivery.pauses import Fault
from orchestration.delivery.webhooks.claims import Want
from orchestration.delivery.webhooks.limits import PayloadBudget
from orchestration.delivery.webhooks.model import Dispatch, SendResult
from orchestration.settings.delivery import DispatchSettings, ReceiverSettings

# A row that has waited this long is read again, in case the application has resolved it.
_FRESH_SECONDS = 2


class ReceiverQueue:
    def __init__(
        self,
        receiver: str,
        *,
        settings: DispatchSettings,
        send: Callable[[Dispatch], Awaitable[SendResult | None]],
        payloads: PayloadBudget,
        wake: asyncio.Event,
        tasks: asyncio.TaskGroup,
    ) -> None:
        limits = settings.receivers.get(receiver, ReceiverSettings())
        rate = limits.rate or settings.rate
        self.receiver = receiver
        self.opened_at = time.monotonic()
        self.closing = False
        self.waiting: deque[Dispatch] = deque()
        self._in_flight: dict[str, Dispatch] = {}
        self._concurrency = limits.concurrency or settings.concurrency
        self._interval = 1 / rate if rate else 0
        # The receiver's last holder may have sent just now.
        self._next_start = self.opened_at + self._interval
        self._pausing = settings.pausing
        self._failures_in_a_row: Counter[str] = Counter()
        self._paused: Set[str] = set()
        self._throttled_until: dict[str, float] = {}
        self._send = send
        self._payloads = payloads
        self._wake = wake
        self._tasks = tasks
        self._workers: set[asyncio.Task[None]] = set()
        self._depth = 2 * self._concurrency
        self._asked_for = 0
        self._filled_at = self.opened_at
        wake.set()  # to claim its first rows

    @property
    def is_idle(self) -> bool:
        return not self.waiting and not self._in_flight

    def unfinished(self) -> list[Dispatch]:
        return [*self._in_flight.values(), *self.waiting]

    def close(self) -> None:
        self.closing = True
        self.waiting.clear()

    def abandon(self) -> None:
        """Stop waiting for the requests in flight."""
        for worker in self._workers:
            worker.cancel()

    def want(self, targets: list[str], deepest: int) -> Want:
        """What to claim next. Call it once between two exchanges."""
        if self.waiting and time.monotonic() - self._filled_at > _FRESH_SECONDS:
            self.waiting.clear()
            self._depth = 2 * self._concurrency
        self._depth = min(self._depth, max(deepest, self._concurrency))
        is_low = len(self.waiting) <= self._depth // 2
        self._asked_for = self._depth - len(self.waiting) if is_low else 0
        return Want(self.receiver, targets, self._asked_for)

    def feed(self, dispatches: Sequence[Dispatch], picked: int, paused: Set[str]) -> None:
        self._paused = paused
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

    async def _work(self) -> None:
        while self.waiting:
            if self._interval and (early := self._next_start - time.monotonic()) > 0:
                await asyncio.sleep(min(early, 1))
                continue
            dispatch = self.waiting.popleft()
            row = dispatch.row
            if len(self.waiting) == self._depth // 2:
                self._wake.set()
            self._in_flight[row.id] = dispatch
            if row.lacks_payload:
                self._next_start = time.monotonic() + self._interval
                async with self._payloads.reserve(row.size):
                    await self._send_if_still_wanted(dispatch)
            else:
                await self._send_if_still_wanted(dispatch)
            del self._in_flight[row.id]
        self._workers.discard(asyncio.current_task())
        self._wake.set()

    async def _send_if_still_wanted(self, dispatch: Dispatch) -> None:
        target = dispatch.row.target
        if self.closing or (target in self._paused and not dispatch.is_probe):
            return
        if self._throttled_until and self._is_throttled(target):
            return
        self._next_start = time.monotonic() + self._interval
        result = await self._send(dispatch)
        if result and result.fault and result.fault.blame != "item":
            self._hold_back(target, result.fault)
        elif result:
            self._failures_in_a_row.pop(target, None)

    def _is_throttled(self, target: str) -> bool:
        held = [name for name, until in self._throttled_until.items() if until > time.monotonic()]
        return target in held or len(held) > 1

    def _hold_back(self, target: str, fault: Fault) -> None:
        """The store decides about a pause. This only spares the receiver until it has."""
        self._failures_in_a_row[target] += 1
        is_long_run = self._failures_in_a_row[target] >= self._pausing.after_failures
        if must_wait := fault.blame == "path" and fault.wait:
            seconds = min(fault.wait.total_seconds(), _FRESH_SECONDS)
            self._throttled_until[target] = time.monotonic() + seconds
        if must_wait or (self._pausing.enabled and (fault.blame == "path" or is_long_run)):
            del self._failures_in_a_row[target]
            self.waiting = deque(each for each in self.waiting if each.row.target != target)
            self._wake.set()
