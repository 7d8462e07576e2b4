"""Kinds of value that settings hold, read as people write them."""

import difflib
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    StringConstraints,
    model_validator,
)

_UNITS: dict[str, tuple[timedelta, str]] = {
    "y": (timedelta(days=365.25), "year"),
    "d": (timedelta(days=1), "day"),
    "h": (timedelta(hours=1), "hour"),
    "m": (timedelta(minutes=1), "min minute"),
    "s": (timedelta(seconds=1), "sec second"),
    "ms": (timedelta(milliseconds=1), "millisecond"),
}
_LONGEST = 100 * _UNITS["y"][0]


def suggestion(word: str, known: Iterable[str]) -> str:
    """The likely mend for a word that is none of the `known` ones."""
    known = sorted(known)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"did you mean {close[0]}?"
    return f"choose from {', '.join(known)}"


def require_known(words: Iterable[str], known: Iterable[str], what: str) -> None:
    known = set(known)
    for word in words:
        if word not in known:
            raise ValueError(f"unknown {what} {word}; {suggestion(word, known)}")


class Section(BaseModel):
    """A table of `upkeep.toml`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        validate_default=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            require_known(given, keys, "key")
        return given


def _parse_duration(given: object) -> timedelta:
    if isinstance(given, timedelta):
        return given
    if given in (0, "0"):
        return timedelta()
    if match := re.fullmatch(r"(-?\d+(?:\.\d+)?) *([a-z]+)", str(given).strip()):
        for short, (unit, words) in _UNITS.items():
            if match[2] == short or match[2].removesuffix("s") in words.split():
                if abs(float(match[1])) > _LONGEST / unit:
                    raise ValueError("may be 100 years at most")
                return float(match[1]) * unit
    raise ValueError('write a number and a unit in quotes, such as "90s", "5m", "24h" or "60d"')


def format_duration(duration: timedelta) -> str:
    for short, (unit, _) in _UNITS.items():
        if duration and not duration % unit:
            return f"{duration // unit}{short}"
    return f"{duration.total_seconds():g}s"


def _not_negative(duration: timedelta) -> timedelta:
    if duration < timedelta():
        raise ValueError('may not be negative; write "0d" for none')
    return duration


def _positive(duration: timedelta) -> timedelta:
    if duration <= timedelta():
        raise ValueError('must be longer than zero, such as "30d"')
    return duration


def _cron(line: str) -> str:
    mend = 'write minute, hour, day, month and weekday, such as "0 3 * * *"'
    if len(line.split()) != 5:
        raise ValueError(f"a cron line has five fields; {mend}")
    try:
        CronSim(line, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()}; {mend}") from None
    return " ".join(line.split())


def _time_zone(name: str) -> str:
    zones = available_timezones()
    if name in zones:
        return name
    by_city = [zone for zone in sorted(zones) if zone.lower().endswith(name.lower())]
    close = by_city or difflib.get_close_matches(name, zones, n=1) or ["Europe/Berlin"]
    raise ValueError(f"unknown time zone; did you mean {close[0]}?")


def strip_quotes(given: object) -> object:
    # `docker --env-file` and some service managers pass a value's quotes along.
    if isinstance(given, str):
        return re.sub(r"""^(["'])(.*)\1$""", r"\2", given.strip())
    return given


def _mail_address(text: str) -> str:
    if not re.fullmatch(r"[^\s@<>]+@[^\s@<>]+|[^\r\n<>]*<[^\s@<>]+@[^\s@<>]+>", text):
        raise ValueError("must be one mail address, such as sales@example.com")
    return text


def split_commas(given: object) -> object:
    given = strip_quotes(given)
    if isinstance(given, str):
        return [part.strip() for part in given.split(",") if part.strip()]
    return given


_Duration = Annotated[timedelta, BeforeValidator(_parse_duration), PlainSerializer(format_duration)]
Duration = Annotated[_Duration, AfterValidator(_not_negative)]
Period = Annotated[_Duration, AfterValidator(_positive)]
Text = Annotated[str, StringConstraints(min_length=1), BeforeValidator(strip_quotes)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=63)]
Sql = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Cron = Annotated[str, AfterValidator(_cron)]
TimeZone = Annotated[Text, AfterValidator(_time_zone)]
MailAddress = Annotated[Text, AfterValidator(_mail_address)]
