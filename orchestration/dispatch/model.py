"""A claimed dispatch, and what came of sending it."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

Tally = Counter[tuple[str, str]]  # by target and outcome


@dataclass(frozen=True, slots=True)
class RowSummary:
    """What a dead letter says about its row."""

    id: str
    event_type: str
    target: str
    attempts: int
    max_attempts: int


@dataclass(frozen=True, slots=True)
class DueRow(RowSummary):
    event_id: str | None
    project_id: str | None
    url: str
    origin: str
    too_old: bool
    crashes: int
    size: int
    payload: str | None  # also None if it is too large to wait in memory

    @property
    def lacks_payload(self) -> bool:
        return self.payload is None and self.size > 0


@dataclass(slots=True)
class Dispatch:
    row: DueRow
    receiver: str
    is_probe: bool = False


@dataclass(slots=True)
class Result:
    dispatch: Dispatch
    seconds: float
    status: int | None = None
    error: str | None = None
    retry_after: timedelta = timedelta()
    unusable: bool = False  # no request was made, and none ever could be

    @property
    def delivered(self) -> bool:
        return self.error is None

    @property
    def target_is_down(self) -> bool:
        return self.status is None or self.status in (404, 429) or self.status >= 500
