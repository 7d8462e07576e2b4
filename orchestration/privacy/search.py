"""Searches whole tables for identifiers. SQL narrows the rows, and Python compares."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

from orchestration.database import Query, Table, Transaction, catalog
from orchestration.database.keys import Key
from orchestration.database.queries import compose, identifier, join
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.in_text import ENCODED, identities_in, places_in

# Any other id, such as 17, would be found everywhere.
SEARCHED_KINDS = {"email", "phone"}
_MARGIN = 300  # characters; longer than either half of an address


@dataclass(frozen=True)
class Mention:
    table: str
    column: str
    key: str


def search_patterns(matcher: Matcher) -> list[str]:
    kinds = matcher.kinds & SEARCHED_KINDS
    return [*matcher.patterns(kinds), *ENCODED] if kinds else []


def requests_named_in(text: str, matcher: Matcher) -> set[UUID]:
    parts = _telling_parts(text, search_patterns(matcher)) if len(text) > 2 * _MARGIN else [text]
    identities = (
        each for part in parts for each in identities_in(part, matcher.kinds, matcher.region)
    )
    return set[UUID]().union(*map(matcher.requests_of, identities))


def without_mentions(text: str, matcher: Matcher, request: UUID, replacement: str) -> str:
    """An identifier that is encoded in an unusual way may still be there."""
    places = places_in(text, matcher.kinds, matcher.region)
    spans = {(p.start, p.end) for p in places if request in matcher.requests_of(*p.identities)}
    parts, done = [], 0
    for start, end in sorted(spans):
        parts += [text[done:start], replacement] if start >= done else []
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _telling_parts(text: str, patterns: list[str]) -> list[str]:
    """What surrounds each match. A long text may be full of other people's addresses."""
    lowered = text.replace("İ", "I").lower()  # it alone would grow, and move the offsets
    places = (match.start() for each in patterns for match in re.finditer(each, lowered))
    spans: list[list[int]] = []
    for place in sorted(places):
        if spans and place - _MARGIN <= spans[-1][1]:
            spans[-1][1] = place + _MARGIN
        else:
            spans.append([max(0, place - _MARGIN), place + _MARGIN])
    return [text[start:end] for start, end in spans]


def mentions(tx: Transaction, table: Table, matcher: Matcher) -> Iterator[tuple[UUID, Mention]]:
    """One scan, for all requests and all columns that can hold text."""
    columns = catalog.columns(tx, table)
    texts = {name: text for name, column in columns.items() if (text := _text_of(column))}
    if not (texts and (pattern := "|".join(search_patterns(matcher)))):
        return
    has_key = table.key_columns and {*table.key_columns} <= {*columns}
    key = table.row_key if has_key else Key.of(*catalog.best_key(tx, table) or ["ctid"])
    tests = [compose('{} COLLATE "C" ~* %(pattern)s', text) for text in texts.values()]
    hits = [
        compose("CASE WHEN {} THEN {} END", *pair)
        for pair in zip(tests, texts.values(), strict=True)
    ]
    query = compose(
        "SELECT {}, {} FROM {} WHERE {}", key.text, join(", ", hits), table.sql, join(" OR ", tests)
    )
    for row_key, *values in tx.tuples_one_by_one(query, pattern=pattern):
        for name, value in zip(texts, values, strict=True):
            for request in requests_named_in(value, matcher) if value else ():
                yield request, Mention(table.label, name, row_key)


def _text_of(column: catalog.Column) -> Query | None:
    if column.base_type == "bytea":
        return compose("encode({}, 'escape')", identifier(column.name))
    is_plain = column.category in "BDEGINRTV" or column.base_type in ("uuid", "macaddr", "vector")
    return None if is_plain else compose("{}::text", identifier(column.name))
