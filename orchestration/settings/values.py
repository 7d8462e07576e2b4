"""Kinds of value that settings hold, read as people write them."""

import difflib
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    model_validator,
)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The likely fix for a word that is none of the `known` ones."""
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
        defer_build=True,  # `Settings` builds them all at once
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


def _phone_region(code: str) -> str:
    from phonenumbers import SUPPORTED_REGIONS  # it is slow to load

    if (region := code.strip().upper()) not in SUPPORTED_REGIONS:
        raise ValueError('write the ISO code of a country, such as "DE", "GB" or "US"')
    return region


def _cron(line: str) -> str:
    fix = 'write minute, hour, day, month and weekday, such as "0 3 * * *"'
    if len(line.split()) != 5:
        raise ValueError(f"a cron line has five fields; {fix}")
    try:
        CronSim(line, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()}; {fix}") from None
    return " ".join(line.split())


_all_zones = cache(available_timezones)  # it reads some hundred files


def _time_zone(name: str) -> str:
    zones = _all_zones()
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


Text = Annotated[str, StringConstraints(min_length=1), BeforeValidator(strip_quotes)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=63)]
# A column, or a path into a JSON column: "profile->address->street".
FieldName = Annotated[str, StringConstraints(min_length=1, max_length=500)]
Sql = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
PhoneRegion = Annotated[str, AfterValidator(_phone_region)]
Cron = Annotated[str, AfterValidator(_cron)]
TimeZone = Annotated[Text, AfterValidator(_time_zone)]
MailAddress = Annotated[Text, AfterValidator(_mail_address)]
