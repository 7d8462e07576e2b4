"""Lengths of time, as people write them."""

import re
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, PlainSerializer

_MONTH = timedelta(days=365.25 / 12)
_LONGEST = 1200 * _MONTH
_UNITS = {
    "y yr year": 12 * _MONTH,
    "mo mon month": _MONTH,
    "w wk week": timedelta(weeks=1),
    "d day": timedelta(days=1),
    "h hr hour": timedelta(hours=1),
    "m min minute": timedelta(minutes=1),
    "s sec second": timedelta(seconds=1),
    "ms millisecond": timedelta(milliseconds=1),
}
_BY_WORD = {word: unit for words, unit in _UNITS.items() for word in words.split()}
_AMOUNT = re.compile(r"(-?\d+(?:\.\d+)?) *([A-Za-z]+)")


class Months(timedelta):
    """Calendar months to PostgreSQL, and months of average length to Python."""

    @classmethod
    def of(cls, count: int) -> Self:
        return cls(seconds=count * _MONTH.total_seconds())

    @property
    def count(self) -> int:
        return round(self / _MONTH)

    def __neg__(self) -> Self:
        return self.of(-self.count)


def format_duration(duration: timedelta) -> str:
    if isinstance(duration, Months):
        return f"{duration.count}mo" if duration.count % 12 else f"{duration.count // 12}y"
    for word in ("d", "h", "min", "s", "ms"):
        if duration and not duration % _BY_WORD[word]:
            return f"{duration // _BY_WORD[word]}{word}"
    return f"{duration.total_seconds():g}s"


def _parse(given: object) -> timedelta:
    if isinstance(given, timedelta):
        return given
    if given in (0, "0"):
        return timedelta()
    match = _AMOUNT.fullmatch(str(given).strip())
    word = match[2].lower() if match else ""
    unit = _BY_WORD.get(word) or _BY_WORD.get(word.removesuffix("s"))
    if not (match and unit):
        raise ValueError('write a number and a unit in quotes, such as "90s", "24h" or "6mo"')
    if match[2] == "M":
        raise _minutes_or_months(match[1])
    if abs(float(match[1])) > _LONGEST / unit:
        raise ValueError("may be 100 years at most")
    duration = float(match[1]) * unit
    is_months = unit >= _MONTH and duration and not duration % _MONTH
    return Months.of(duration // _MONTH) if is_months else duration


def _refuse_bare_minutes(given: object) -> object:
    match = _AMOUNT.fullmatch(str(given).strip())
    if match and match[2] == "m" and 0 < float(match[1]) < 24 * 60:
        raise _minutes_or_months(match[1])
    return given


def _refuse_bare_zero(given: object) -> object:
    if given in (0, "0"):  # which other programs read as "keep for ever"
        raise ValueError('must be longer than zero, or "0s" for a column that holds the expiry')
    return given


def _minutes_or_months(number: str) -> ValueError:
    return ValueError(f'write "{number}min" for minutes, or "{number}mo" for months')


def _not_negative(duration: timedelta) -> timedelta:
    if duration < timedelta():
        raise ValueError('may not be negative; write "0d" for none')
    return duration


def _positive(duration: timedelta) -> timedelta:
    if duration <= timedelta():
        raise ValueError('must be longer than zero, such as "30d"')
    return duration


_AnyDuration = Annotated[timedelta, BeforeValidator(_parse), PlainSerializer(format_duration)]
Duration = Annotated[_AnyDuration, AfterValidator(_not_negative)]
Period = Annotated[_AnyDuration, AfterValidator(_positive)]
# Data is destroyed after this time, so "6m", meant as months, must not pass as minutes.
Lifetime = Annotated[Period, BeforeValidator(_refuse_bare_minutes)]
LifetimeOrZero = Annotated[
    Duration, BeforeValidator(_refuse_bare_minutes), BeforeValidator(_refuse_bare_zero)
]
