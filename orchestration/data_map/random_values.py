"""The treatment `random`: a value that nobody can guess, and that is still known as erased."""

import re
import secrets

from orchestration.data_map.pseudonyms import ERASED
from orchestration.database import Query
from orchestration.database.catalog import Column
from orchestration.database.queries import compose, literal, verbatim

_UUID_START = "e7a5ed00"
LEAST_LENGTH = len(ERASED) + 16
# As text, for a text, a UUID and a bytea.
PATTERN = rf"^({ERASED}[0-9a-f]{{16}}|{_UUID_START}-|\\x{ERASED.encode().hex()})"
_DIGITS = "md5(gen_random_uuid()::text)"


def can_be_random(column: Column) -> bool:
    is_long_enough = (column.max_length or LEAST_LENGTH) >= LEAST_LENGTH
    return column.base_type in ("uuid", "bytea") or (column.category == "S" and is_long_enough)


def random_sql(column: Column | None) -> Query:
    """Without a column, as text."""
    text = compose("{} || {}", literal(ERASED), verbatim(_DIGITS))
    if column and column.base_type == "uuid":
        return compose("({} || right({}, 24))::uuid", literal(_UUID_START), verbatim(_DIGITS))
    if column and column.base_type == "bytea":
        return compose("convert_to({}, 'UTF8')", text)
    return (
        compose("left({}, {})", text, literal(column.max_length))
        if column and column.max_length
        else text
    )


def random_text(old: str, column: Column | None) -> str:
    """For an archived row. One that is random already stays."""
    text = ERASED + secrets.token_hex(16)
    if re.match(PATTERN, old):
        return old
    if column and column.base_type == "uuid":
        return re.sub("(.{4})(.{4})(.{4})", rf"{_UUID_START}-\1-\2-\3-", text[-24:], count=1)
    if column and column.base_type == "bytea":
        return f"\\x{text.encode().hex()}"
    return text[: column.max_length if column else None]
