"""When a sweep stops claiming rows, stops sending them, and leaves."""

import math
import time

from orchestration.settings.delivery import DispatchSettings

_SECONDS_AFTER_INTERRUPT = 5


class SweepLimits:
    def __init__(self, settings: DispatchSettings, requests: int | None) -> None:
        self.requests_left = requests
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
        self._leave_at = time.monotonic() + _SECONDS_AFTER_INTERRUPT

    def leave_within_a_lease(self) -> None:
        self._leave_at = min(self._leave_at, time.monotonic() + self._lease)

    @property
    def taking_work(self) -> bool:
        return time.monotonic() < self._stop_taking_at and self.requests_left != 0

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
