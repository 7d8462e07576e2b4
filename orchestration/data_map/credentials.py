"""Knows a credential by its name or its value."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from orchestration.audit.masking import UUID_TEXT
from orchestration.common.wording import with_spans_replaced, words_of
from orchestration.data_map.pseudonyms import PSEUDONYM
from orchestration.database.catalog import Column

WITHHELD = "withheld"
_NAME = re.compile(
    r"passw|passphrase|kennwort|secret(?!ar)|token|credential|two_?fa|authori[sz]ation$|sess(ion)?_id$"
    r"|(^|_)(pwd?|pass|salt|[th]?otp|mfa|pin|nonce|jwt|cookie)($|_)"
    r"|(api|priv(ate)?|access|session|signing|encryption|auth|client|master)_?(key|pem|hash)"
    r"|(backup|recovery|reset|verif\w+|confirm\w*|activation|auth\w*|security|invit\w+|remember)"
    r"_?(code|key|digest|hash|verifier)s?$"
)
_ABOUT_ONE = re.compile(
    r"_(at|on|used|count|expir\w+|type|enabled|required|changed|sent|time|date|length|limit"
    r"|attempts|method|scheme|algorithm|version|name|status|(?<!sess_)(?<!session_)id)$"
)
_TABLE = re.compile(
    r"(session|token|credential|authenticator|passkey|password|secret|(two|second)_?factor\w*|[th]?otp|mfa"
    r"|push_?subscription"
    r"|webauthn|verification|confirmation|reset|grant|(api|access|auth|public|ssh|gpg|security)_?key"
    r"|(backup|recovery|auth\w*)_?code|(magic|sign|login)\w*_?link)s?(_?device)?s?$"
)
_CONTENT = re.compile(
    r"(^|_)(key|value|code|hash|digest|data|vars|payload|sid|identifier|config\w*)$"
)
_KNOWN_FORM = re.compile(
    r"\$(2[abxy]|argon2\w*|scrypt|pbkdf2[\w-]*|[156yPH])\$|:?(pbkdf2|argon2|bcrypt|scrypt)\w*[$:]"
    r"|eyJ[\w-]+\.[\w-]+\.|-----BEGIN [A-Z ]*PRIVATE|(sk|rk|gh[pos]|glpat|xox[bp])[_-][\w-]{16,}"
)
_IN_A_URL = re.compile(
    r"://[^\s/:@]+:([^\s/@]+)@|(?:hooks\.slack\.com|/api/webhooks)/([\w/-]{10,})"
)
_OPAQUE = re.compile(r"[A-Za-z0-9+/_:-]{20,}={0,2}|[A-Z2-7]{16}")
_ASSIGNMENT = re.compile(
    r"""\b([\w-]{2,40}?)(?=(?:\]|%5D|\\*["'])?\s?(?:;s:\d+:|=>|[:=>]|%3D)\s?"""
    r"""(?:\\*"([^"\\\n]{1,500})\\*"|'([^'\n]{1,500})'|["']?([^\s"',;&<]{4,500})))"""
)
_HEADER = re.compile(
    r"""(?:authorization|cookie): ?([^\r\n"']+)|bearer ([\w.~+/=-]*\d[\w.~+/=-]{4,})""", re.I
)
_MAY_ASSIGN = re.compile(r"[:=>%/]|[Bb]earer")  # most texts end here, which saves much time
_NAMING = ("key", "name", "property", "field", "column", "attribute", "setting")


def is_secret_name(name: str, table: str = "") -> bool:
    """In a table of sessions or tokens, a name such as `key` or `value` is enough."""
    words = words_of(name)
    if _NAME.search(words):
        return not _ABOUT_ONE.search(words)
    return is_table_of_credentials(table) and bool(_CONTENT.search(words))


def is_secret_column(column: Column, table: str) -> bool:
    is_code = column.category == "N" and _is_code(column.name)
    return (column.category in "SAU" or is_code) and is_secret_name(column.name, table)


def is_table_of_credentials(table: str) -> bool:
    return bool(_TABLE.search(words_of(table)))


def has_known_form(value: str) -> bool:
    """Whether a text looks like a password's hash, a private key or a JSON web token."""
    return bool(_KNOWN_FORM.match(value))


def looks_like_credential(value: str) -> bool:
    """In random text, letters, capitals and digits change places all the time."""
    if UUID_TEXT.fullmatch(value) or PSEUDONYM.fullmatch(value):
        return False
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value) if _OPAQUE.fullmatch(value) else []
    return has_known_form(value) or len(runs) > max(len(value) / 4, 3)


def secret_paths(text: str, *, by_value: bool) -> Iterator[tuple[str, ...]]:
    """Where a JSON document has credentials. `by_value` takes any random text for one."""
    is_one = looks_like_credential if by_value else has_known_form
    pending: list[tuple[object, tuple[str, ...]]] = [(as_document(text), ())]
    for value, path in pending:
        if path and value and not isinstance(value, bool) and _names_secret(path[-1], value):
            yield path
        elif isinstance(value, dict):
            yield from ((*path, name) for name in secret_cells(value))
            pending += [(inner, (*path, name)) for name, inner in value.items()]
        elif isinstance(value, list) and len(value) == 2 and _is_secret_label(value[0]):
            yield path  # such as a header
        elif isinstance(value, list):
            pending += [(item, path) for item in value]
        elif isinstance(value, str) and (is_one(value) or without_assigned_secrets(value) != value):
            yield path


def secret_cells(row: Mapping[str, object]) -> list[str]:
    """In a table of settings or of changes, one column says what the others hold."""
    is_secret = any(_is_secret_label(row[k]) for k in row if words_of(k).endswith(_NAMING))
    return [k for k in row if is_secret and row[k] and words_of(k).endswith("value")]


def as_document(text: str) -> object:
    """None unless it is a JSON object or list, as `[INFO] …` and a PostgreSQL array are not."""
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=float) if text[:1] in ("{", "[") else None
    return None


def without_assigned_secrets(text: str) -> str:
    """The text without secrets such as `?token=…` in a link, or `password: …` in YAML."""
    if not _MAY_ASSIGN.search(text):
        return text
    named = (match for match in _ASSIGNMENT.finditer(text) if is_secret_name(match[1]))
    found = (*named, *_IN_A_URL.finditer(text), *_HEADER.finditer(text))
    return with_spans_replaced(text, {each.span(each.lastindex or 0) for each in found}, WITHHELD)


def _names_secret(name: str, value: object) -> bool:
    """A number such as `max_tokens` is none."""
    return is_secret_name(name) and (not isinstance(value, float) or _is_code(name))


def _is_code(name: str) -> bool:
    return words_of(name).endswith(("pin", "otp", "code"))


def _is_secret_label(text: object) -> bool:
    return (
        isinstance(text, str) and bool(re.fullmatch(r"[\w.-]{1,60}", text)) and is_secret_name(text)
    )
