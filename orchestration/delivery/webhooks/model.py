"""A claimed dispatch, and what came of sending it."""

import threading
from collections import Counter
from dataclasses import dataclass, field

from orchestration.delivery.pauses import Fault

Tally = Counter[tuple[str, str]]  # by target and outcome
Route = tuple[str, str]  # receiver and target


class RunningTally:
    """The counts of one sweep. Several threads add to them, and another reports them."""

    def __init__(self) -> None:
        self.so_far = Tally()
        self._lock = threading.Lock()

    def add(self, more: Tally) -> None:
        with self._lock:
            self.so_far = self.so_far + more  # a new object, so that a reader needs no lock


@dataclass(frozen=True, slots=True)
class RowSummary:
    """What a dead letter says about its row."""

    id: str
    event_type: str
    target: str
    attempts: int
    max_attempts: int


@dataclass(frozen=True, slots=True)
class DueDispatch(RowSummary):
    event_id: str | None
    project_id: str | None
    url: str
    origin: str
    too_old: bool
    is_garbled: bool  # some of its text is not UTF-8, and so was not read as it is stored
    crashes: int
    size: int
    payload: str | None  # also None if it is too large to wait in memory
    secret: str | None = field(repr=False)

    @property
    def lacks_payload(self) -> bool:
        return self.payload is None and self.size > 0


@dataclass(slots=True)
class Dispatch:
    row: DueDispatch
    receiver: str
    is_probe: bool = False

    @property
    def route(self) -> Route:
        return self.receiver, self.row.target


@dataclass(slots=True)
class SendResult:
    dispatch: Dispatch
    started: float
    seconds: float = 0
    status: int | None = None
    fault: Fault | None = None
    answer: str | None = None  # only where the target has `keep_answer`
    was_repeated: bool = False  # the first connection was closed under the request
    unusable: bool = False  # no request was made, and none ever could be
