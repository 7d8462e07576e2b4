"""The limits of a whole sweep: its time, its lease, its requests and its memory."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestration.settings.delivery import DispatchSettings

_SECONDS_AFTER_INTERRUPT = 5
_SECONDS_FOR_A_SUCCESSOR = 120
_MOST_PAYLOAD_BYTES = 40_000_000  # each is held as text, as bytes, and with TLS once more


class SweepLimits:
    """How long a sweep lingers, and when it stops claiming rows, stops sending, and leaves."""

    def __init__(self, settings: DispatchSettings, requests: int | None, *, lingers: bool) -> None:
        self.requests_left = requests
        always = settings.linger == "always"
        seconds = math.inf if isinstance(settings.linger, str) else settings.linger.total_seconds()
        self._linger = seconds if lingers else 0
        self._lingers_until = math.inf if always and lingers else 0
        self._budget = settings.time_budget.total_seconds()
        self._lease = settings.lease.total_seconds()
        self._stop_taking_at = self._leave_at = self._lease_ends_at = math.inf

    def start(self) -> None:
        self._stop_taking_at = min(self._stop_taking_at, time.monotonic() + self._budget)
        self.note_renewal(time.monotonic())

    def note_renewal(self, asked_at: float) -> None:
        self._lease_ends_at = asked_at + self._lease

    def interrupt(self) -> None:
        """Give the requests in flight a moment, store what they bring, and leave."""
        self._stop_taking_at = 0
        self.stop_lingering()
        self._leave_at = time.monotonic() + _SECONDS_AFTER_INTERRUPT

    def note_work(self) -> None:
        self._lingers_until = time.monotonic() + self._linger

    def stop_lingering(self) -> None:
        self._linger = self._lingers_until = 0

    def leave_within_a_lease(self) -> None:
        self._leave_at = min(self._leave_at, time.monotonic() + self._lease)

    @property
    def taking_work(self) -> bool:
        grace = _SECONDS_FOR_A_SUCCESSOR if self.is_lingering else 0
        return time.monotonic() < self._stop_taking_at + grace and self.requests_left != 0

    @property
    def is_lingering(self) -> bool:
        return self._linger > 0 and time.monotonic() < self._lingers_until

    @property
    def is_retiring(self) -> bool:
        """Whether the sweep's time is up, so that it takes work only until another sweep does."""
        return time.monotonic() >= self._stop_taking_at and self.taking_work

    @property
    def must_leave(self) -> bool:
        return time.monotonic() > self._leave_at

    @property
    def has_lease(self) -> bool:
        return time.monotonic() <= self._lease_ends_at

    def take_request(self) -> bool:
        """Whether one more request may be made. If so, it is counted."""
        if not self.has_lease or self.requests_left == 0:
            return False
        if self.requests_left:
            self.requests_left -= 1
        return True


class PayloadBudget:
    """Bounds the large payloads in flight. They take turns, and one over the bound goes alone."""

    def __init__(self) -> None:
        self._reserved = 0
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def reserve(self, size: int) -> AsyncIterator[None]:
        async with self._turn:
            while self._reserved and self._reserved + size > _MOST_PAYLOAD_BYTES:
                self._freed.clear()
                await self._freed.wait()
            self._reserved += size
        try:
            yield
        finally:
            self._reserved -= size
            self._freed.set()
