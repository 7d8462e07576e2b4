"""How long to wait before trying again. Pure functions, each with a cap."""

import re
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

LONGEST_RETRY_AFTER = timedelta(hours=24)
_LONGEST_LINEAR = timedelta(days=365)


def linear(step: timedelta, failures: int) -> timedelta:
    return step * min(max(failures, 1), _LONGEST_LINEAR / step)


def exponential(step: timedelta, failures: int, cap: timedelta) -> timedelta:
    """`step` after the first failure, and twice as long after each further one."""
    doublings = min(max(failures - 1, 0), 64)
    return timedelta(seconds=min(step.total_seconds() * 2**doublings, cap.total_seconds()))


def retry_after(header: str | None, now: datetime) -> timedelta:
    """The wait that a `Retry-After` header asks for; none if it makes no sense."""
    text = (header or "").strip()
    try:
        if re.fullmatch(r"[0-9]+", text):
            seconds = float(text)
        else:
            then = parsedate_to_datetime(text)
            seconds = (then.replace(tzinfo=then.tzinfo or UTC) - now).total_seconds()
    except (ValueError, OverflowError):
        return timedelta()
    return timedelta(seconds=min(max(seconds, 0), LONGEST_RETRY_AFTER.total_seconds()))
