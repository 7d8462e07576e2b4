"""Kinds of value that settings hold, read as people write them."""

import base64
import binascii
import difflib
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from urllib.parse import quote, unquote, urlsplit
from zoneinfo import available_timezones

import psycopg
from cronsim import CronSim, CronSimError
from psycopg.conninfo import conninfo_to_dict
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    SecretStr,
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


def _unquote(given: object) -> object:
    # `docker --env-file` and some service managers pass a value's quotes along.
    if isinstance(given, str):
        return re.sub(r"""^(["'])(.*)\1$""", r"\2", given.strip())
    return given


def _escape_password(url: str) -> str:
    """Percent-encode a password that was pasted as it is. One that is valid as written stays."""
    match = re.fullmatch(r"(\w+://[^:/]*:)(.*)(@[^@/?]*(?:[/?].*)?)", url)
    if not match or re.fullmatch(r"\d+/[^/]*\?.*=.*", match[2]):
        return url
    start, password, rest = match.groups()
    encoded = re.fullmatch(r"(?:[^@%]|%(?!00)[0-9A-Fa-f]{2})*", password)
    if encoded and "\ufffd" not in unquote(password):
        password = unquote(password)
    return start + quote(password, safe="") + rest


def _database_url(secret: SecretStr) -> SecretStr:
    url, found = re.subn(r"^postgres(ql)?(\+\w+)?://", "postgresql://", secret.get_secret_value())
    url = _escape_password(url)
    try:
        if found and conninfo_to_dict(url):
            return SecretStr(url)
    except psycopg.Error:
        pass
    raise ValueError("write it as postgresql://user:password@host:5432/database")


def _require_url(url: str, *schemes: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise ValueError(f"must be a URL that starts with {' or '.join(f'{s}://' for s in schemes)}")


def _smtp_url(secret: SecretStr) -> SecretStr:
    url = _escape_password(secret.get_secret_value())
    return SecretStr(_require_url(url, "smtp", "smtps", "smtp+plain"))


def _secret_http_url(secret: SecretStr) -> SecretStr:
    _require_url(secret.get_secret_value(), "http", "https")
    return secret


def _signing_secret(secret: SecretStr) -> SecretStr:
    try:
        if len(signing_key(secret)) >= 16:
            return secret
    except binascii.Error:
        pass
    raise ValueError("write whsec_ and then the output of `openssl rand -base64 32`")


def signing_key(secret: SecretStr) -> bytes:
    encoded = secret.get_secret_value().removeprefix("whsec_").rstrip("=")
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def _long_secret(secret: SecretStr) -> SecretStr:
    if len(secret.get_secret_value()) < 16:
        raise ValueError("needs at least 16 characters; try `openssl rand -hex 32`")
    return secret


def _mail_address(text: str) -> str:
    if not re.fullmatch(r"[^\s@<>]+@[^\s@<>]+|[^\r\n<>]*<[^\s@<>]+@[^\s@<>]+>", text):
        raise ValueError("must be one mail address, such as sales@example.com")
    return text


def split_commas(given: object) -> object:
    given = _unquote(given)
    if isinstance(given, str):
        return [part.strip() for part in given.split(",") if part.strip()]
    return given


_Duration = Annotated[timedelta, BeforeValidator(_parse_duration), PlainSerializer(format_duration)]
Duration = Annotated[_Duration, AfterValidator(_not_negative)]
Period = Annotated[_Duration, AfterValidator(_positive)]
Text = Annotated[str, StringConstraints(min_length=1), BeforeValidator(_unquote)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=63)]
Sql = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Cron = Annotated[str, AfterValidator(_cron)]
TimeZone = Annotated[Text, AfterValidator(_time_zone)]
MailAddress = Annotated[Text, AfterValidator(_mail_address)]
HttpUrl = Annotated[
    Text, AfterValidator(lambda url: _require_url(url, "http", "https").rstrip("/"))
]
Secret = Annotated[SecretStr, BeforeValidator(_unquote)]
LongSecret = Annotated[Secret, AfterValidator(_long_secret)]
SigningSecret = Annotated[Secret, AfterValidator(_signing_secret)]
SecretHttpUrl = Annotated[Secret, AfterValidator(_secret_http_url)]
DatabaseUrl = Annotated[Secret, AfterValidator(_database_url)]
SmtpUrl = Annotated[Secret, AfterValidator(_smtp_url)]
