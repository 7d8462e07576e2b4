"""Turns errors and outside text into words that hold no personal data and no secret."""

import re
from http import HTTPStatus

import psycopg

from orchestration.common.errors import UpkeepError

# PostgreSQL words these classes itself, from names of objects and never from a row's values.
_VALUE_FREE_SQLSTATES = ("08", "0A", "25", "28", "3D", "3F", "40", "42", "53", "55", "57")
PLAIN_CODE = "^[A-Za-z][A-Za-z0-9_.-]{0,60}$"
_BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+")
_MASKS = (
    (re.compile(r"\b[a-z][a-z0-9+.-]{0,20}://\S+", re.IGNORECASE), "[url]"),
    (re.compile(r"[^\s@<>\"']+@[^\s@<>\"']+"), "[address]"),
    (re.compile(r"(?<![\w-])[+0]\d[\d /()-]{5,}\d(?![\w-])"), "[number]"),
    (re.compile(r"\b(bearer |(?:token|password|secret|key)=)\S+", re.IGNORECASE), r"\1[secret]"),
)


def one_line(value: object) -> str:
    """A value as text that cannot add a line, and so no header or forged fact."""
    return "" if value is None else _BREAKS.sub(" ", str(value))


def clean(text: str, limit: int = 200) -> str:
    """One short line of `text`, with addresses, phone numbers, URLs and credentials masked."""
    text = one_line(text[: limit * 10])
    for pattern, mask in _MASKS:
        text = pattern.sub(mask, text)
    text = text.strip()
    return text if len(text) <= limit else text[: limit - 1] + "…"


def plain_code(status: str) -> str:
    """A status from outside if it is one word, such as `pick_timeout`. Prose may name a person."""
    return status if re.fullmatch(PLAIN_CODE, status) else "unknown"


def describe(error: BaseException) -> str:
    """Name an error's cause. Libraries quote URLs and values, so their text is left out."""
    if isinstance(error, UpkeepError):
        return str(error)
    if isinstance(error, psycopg.Error):
        return _describe_database_error(error)
    if isinstance(error, BaseExceptionGroup):
        return describe(error.exceptions[0])
    return type(error).__name__


def describe_status(status: int) -> str:
    """`HTTP 404 Not Found`. The server's own phrase and body could hold anything."""
    try:
        return f"HTTP {status} {HTTPStatus(status).phrase}"
    except ValueError:
        return f"HTTP {status}"


def _describe_database_error(error: psycopg.Error) -> str:
    if error.sqlstate is None:
        if isinstance(error, psycopg.OperationalError):
            return f"the database is unreachable: {clean(str(error).partition(chr(10))[0])}"
        return type(error).__name__
    if isinstance(error, psycopg.errors.UntranslatableCharacter):
        return "the text has a character that the database's encoding lacks (22P05)"
    found = error.diag
    name = f"{type(error).__name__} ({error.sqlstate})"
    raised_by_user_code = found.source_function == "exec_stmt_raise"
    if error.sqlstate.startswith(_VALUE_FREE_SQLSTATES) and not raised_by_user_code:
        return f"{name}: {clean(found.message_primary or '')}"
    function = re.search(r"PL/pgSQL function ([^(\n]+)\(", found.context or "")
    places = {
        "constraint": found.constraint_name,
        "column": found.column_name,
        "table": found.table_name,
        "function": function and function[1],
    }
    return ", ".join([name, *(f"{kind} {place}" for kind, place in places.items() if place)])
