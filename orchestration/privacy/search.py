"""Finds the identifiers of requests in a text, and cuts them out."""

import re
from dataclasses import dataclass
from uuid import UUID

from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.in_text import ENCODED, identities_in, places_in
from orchestration.wording import with_spans_replaced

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
    parts = near_matches(text, search_patterns(matcher))
    identities = (
        each for part in parts for each in identities_in(part, matcher.kinds, matcher.region)
    )
    return set[UUID]().union(*map(matcher.requests_of, identities))


def without_mentions(text: str, matcher: Matcher, request: UUID, replacement: str) -> str:
    """An identifier that is encoded in an unusual way may still be there."""
    places = places_in(text, matcher.kinds, matcher.region)
    spans = {(p.start, p.end) for p in places if request in matcher.requests_of(*p.identities)}
    return with_spans_replaced(text, spans, replacement)


def near_matches(text: str, patterns: list[str]) -> list[str]:
    """What surrounds each match. A long text may be full of other people's addresses."""
    if len(text) <= 2 * _MARGIN:
        return [text]
    lowered = text.replace("İ", "I").lower()  # it alone would grow, and move the offsets
    wanted = [each for each in patterns if not (text.isascii() and each.startswith(r"[\u"))]
    places = (match.start() for each in wanted for match in re.finditer(each, lowered))
    spans: list[list[int]] = []
    for place in sorted(places):
        if spans and place - _MARGIN <= spans[-1][1]:
            spans[-1][1] = place + _MARGIN
        else:
            spans.append([max(0, place - _MARGIN), place + _MARGIN])
    return [text[start:end] for start, end in spans]
