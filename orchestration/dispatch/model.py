"""A claimed dispatch, and what came of sending it."""

import json
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

from orchestration.database import Row
from orchestration.settings.delivery import DispatchSettings

Tally = Counter[tuple[str, str]]  # by target and outcome


@dataclass(slots=True)
class Dispatch:
    row: Row  # see the query `read`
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


def body_of(row: Row, payload: str | None, settings: DispatchSettings) -> bytes:
    """The payload stays the text that PostgreSQL printed: parsing it would round its numbers."""
    if payload is None:
        payload = json.dumps(
            {
                "event_type": row.event_type,
                "dispatch_error_id": row.id,
                "is_retry": True,
                "retry_attempt": row.attempts + 1,
            }
        )
    target = settings.targets.get(row.target)
    if ((target and target.body) or settings.body) == "envelope":
        head = {
            "event_id": row.event_id,
            "event_type": row.event_type,
            "project_id": row.project_id,
        }
        payload = f'{json.dumps(head)[:-1]}, "payload": {payload}}}'
    return payload.encode()
