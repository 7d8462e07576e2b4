"""Fits free text to a database whose encoding is not UTF8. Keys and data stay as they are."""

import json
import re
from contextlib import suppress
from typing import Any

import psycopg

from orchestration.database.queries import Query

# These tables keep free text. The keys in them were read from the database or looked up in it, so
# the encoding has their characters. Any other statement fails on a character that it lacks.
_STORES_FREE_TEXT = re.compile(
    r"\b(?:INSERT INTO|UPDATE) upkeep\.(?:audit_records|confirmations|dead_letter_history"
    r"|dead_letters|dispatch_attempts|erasures|events|failing_paths|holds|idempotency_keys"
    r"|manual_pauses|order_attempts|orders|outbox|requests|uncounted_failures)\b"
)
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
# An escaped backslash is matched too, so that a `u` after it is not taken for an escape.
_JSON_ESCAPES = re.compile(r"\\\\|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")
_PLAIN_SPELLINGS = {"…": "...", "→": "->", "€": "EUR"} | {
    character: plain
    for characters, plain in (("\u2013\u2014", "-"), ("\u2018\u2019\u201a“”„", "'"))
    for character in characters
}
_has_character: dict[tuple[str, str], bool] = {}  # by encoding and character


class Encoding:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self.name = connection.info.parameter_status("server_encoding") or "UTF8"

    def can_store(self, text: str) -> bool:
        return self.name == "UTF8" or all(map(self._has, _BEYOND_ASCII.findall(text)))

    def fit(self, text: str) -> str:
        """Free text in which a character that the encoding lacks is spelt like `[U+0141]`."""
        return text if self.name == "UTF8" else _BEYOND_ASCII.sub(self._spelling, text)

    def fit_parameters(self, query: Query | str, given: dict[str, object]) -> dict[str, object]:
        if self.name == "UTF8":
            return given
        if _STORES_FREE_TEXT.search(query if isinstance(query, str) else query.as_string()):
            return {name: self._fit_value(value) for name, value in given.items()}
        if self.name == "SQL_ASCII":  # it takes any character, but no JSON escape for one
            return {
                name: _without_json_escapes(value) if isinstance(value, str) else value
                for name, value in given.items()
            }
        return given

    def _fit_value(self, value: object) -> object:
        if isinstance(value, list):
            return [self.fit(each) if isinstance(each, str) else each for each in value]
        return self.fit(_without_json_escapes(value)) if isinstance(value, str) else value

    def _spelling(self, match: re.Match[str]) -> str:
        if self._has(character := match[0]):
            return character
        return _PLAIN_SPELLINGS.get(character, f"[U+{ord(character):04X}]")

    def _has(self, character: str) -> bool:
        """The server is asked, because Python's codecs differ from its conversions."""
        if (key := (self.name, character)) not in _has_character:
            try:
                with self._connection.transaction():
                    self._connection.execute("SELECT %s::text", [character])
                _has_character[key] = True
            except (psycopg.DataError, UnicodeEncodeError):
                _has_character[key] = False
        return _has_character[key]


def _without_json_escapes(text: str) -> str:
    """The same JSON value, with its characters written out. Other text is left alone."""
    if "\\u" in text:
        with suppress(ValueError):
            json.loads(text)
            return _JSON_ESCAPES.sub(
                lambda match: match[0] if match[0] == "\\\\" else json.loads(f'"{match[0]}"'), text
            )
    return text
