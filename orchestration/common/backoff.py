"""How long to wait before trying again. Pure functions, each with a cap."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

LONGEST_RETRY_AFTER = timedelta(hours=24)
_LONGEST_LINEAR = timedelta(days=365)
# Seconds may have a fraction or a unit, and come twice where a proxy has joined two headers.
_SECONDS = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?(?:s|secs?|seconds?)?(?:[,;].*)?")
_FIRST_UNIX_TIME = 1_000_000_000


def linear(step: timedelta, failures: int) -> timedelta:
    return step * min(max(failures, 1), _LONGEST_LINEAR / step)


def exponential(step: timedelta, failures: int, cap: timedelta) -> timedelta:
    """`step` after the first failure, and twice as long after each further one."""
    doublings = min(max(failures - 1, 0), 64)
    return timedelta(seconds=min(step.total_seconds() * 2**doublings, cap.total_seconds()))


def asked_for(headers: Mapping[str, str]) -> timedelta:
    """The wait that an answer asks for. A date counts by the server's own clock, if it gives it."""
    if not (header := headers.get("Retry-After")):
        return timedelta()
    return retry_after(header, _date(headers.get("Date", "")) or datetime.now(UTC))


def retry_after(header: str | None, now: datetime) -> timedelta:
    """Seconds, a date or a Unix time, as a wait; none if the text makes no sense."""
    text, seconds = (header or "").strip(), 0.0
    if number := _SECONDS.fullmatch(text):
        seconds = float(number[1])
        if seconds > _FIRST_UNIX_TIME:
            in_milliseconds = seconds > 1000 * _FIRST_UNIX_TIME
            seconds = (seconds / 1000 if in_milliseconds else seconds) - now.timestamp()
    elif then := _date(text):
        seconds = (then - now).total_seconds()
    return timedelta(seconds=min(max(seconds, 0), LONGEST_RETRY_AFTER.total_seconds()))


def _date(text: str) -> datetime | None:
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        with suppress(ValueError, OverflowError):
            found = parse(text)
            return found.replace(tzinfo=found.tzinfo or UTC)
    return None
