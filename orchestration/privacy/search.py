"""Finds the identifiers of requests in a text, and cuts them out."""

import re
from dataclasses import dataclass
from uuid import UUID

from orchestration.common.wording import with_spans_replaced
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.in_text import ENCODED, identities_in, places_in

# Any other id, such as 17, would be found everywhere.
SEARCHED_KINDS = {"email", "phone"}
_MARGIN = 300  # characters; longer than either half of an address
_PHONE_MARGIN = 100  # numbers are slow to parse, and short even when they are encoded


@dataclass(frozen=True)
class Mention:
    table: str
    column: str
    key: str


def search_patterns(matcher: Matcher) -> list[str]:
    kinds = matcher.kinds & SEARCHED_KINDS
    return [*matcher.patterns(kinds), *ENCODED] if kinds else []


def requests_named_in(text: str, matcher: Matcher) -> set[UUID]:
    margin = _MARGIN if "email" in matcher.kinds else _PHONE_MARGIN
    parts = near_matches(text, search_patterns(matcher), margin)
    identities = (
        each for part in parts for each in identities_in(part, matcher.kinds, matcher.region)
    )
    return set[UUID]().union(*map(matcher.requests_of, identities))


def without_mentions(text: str, matcher: Matcher, request: UUID, replacement: str) -> str:
    """An identifier that is encoded in an unusual way may still be there."""
    places = places_in(text, matcher.kinds, matcher.region)
    spans = {(p.start, p.end) for p in places if request in matcher.requests_of(*p.identities)}
    return with_spans_replaced(text, spans, replacement)


def near_matches(text: str, patterns: list[str], margin: int = _MARGIN) -> list[str]:
    """What surrounds each match. A long text may be full of other people's addresses."""
    lowered = text.replace("İ", "I").lower()  # only İ grows in lower case, which would move offsets
    wanted = [each for each in patterns if not (text.isascii() and each.startswith(r"[\u"))]
    places = (match.start() for each in wanted for match in re.finditer(each, lowered, re.S))
    spans: list[list[int]] = []
    for place in sorted(places):
        if spans and place - margin <= spans[-1][1]:
            spans[-1][1] = place + margin
        else:
            spans.append([max(0, place - margin), place + margin])
    return [text[start:end] for start, end in spans]
