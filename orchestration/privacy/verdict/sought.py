"""All that a search looks for. It is known by fingerprints, and by hints of a few characters."""

import base64
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from uuid import UUID, uuid4

from orchestration.privacy.fingerprints import Erasure, Matcher
from orchestration.privacy.in_text import ENCODED, ENCODED_LETTERS, places_in, readings_of
from orchestration.privacy.search import near_matches, requests_named_in, search_patterns
from orchestration.privacy.verdict.notes import FurtherIdentifier, Notes, Sort, TellingValue
from orchestration.privacy.verdict.telling import Telling

MOST_VALUES = 200
TOO_MANY_VALUES = f"their names and numbers beyond the first {MOST_VALUES}"
BASE64 = "[A-Za-z0-9+/]{16}[A-Za-z0-9+/]*={0,2}"  # as in many tables of sessions
_SHORT = 1000  # for such a text, one pass with all patterns is quicker than one with each
_HINT_LENGTH = 4
_COMMONEST_FIRST = " etaoinsrhldcum0123456789fpgwybvkxjqz"
_NO_LETTER = re.compile(r"\\[nrt]|[\W_]")


@dataclass(frozen=True)
class Hit:
    request: UUID
    # None stands for the identifier that the request names.
    of: FurtherIdentifier | TellingValue | None = None

    @property
    def sort(self) -> Sort:
        return self.of.sort if isinstance(self.of, TellingValue) else "distinct"


def as_sought(matcher: Matcher, request: UUID, telling: Telling) -> Notes:
    """Without the identifier that the request names."""
    identifiers = [
        FurtherIdentifier(
            kind=each.identifier_kind, fingerprints=each.fingerprints, hints=each.hints
        )
        for each in (matcher.about(request, identifier) for identifier in telling.identifiers)
        if not matcher.is_about(request, each)
    ]
    folded = {
        _folded(unicodedata.normalize(form, value)).strip(): sort
        for value, sort in sorted(telling.values.items())
        for form in ("NFC", "NFD")
    }
    values = [
        _described(matcher, request, *each)
        for each in folded.items()
        if len(each[0]) >= _HINT_LENGTH
    ]
    return Notes(identifiers=identifiers, values=values)


def add_sought(notes: Notes, more: Notes) -> None:
    identifiers = list(dict.fromkeys([*notes.identifiers, *more.identifiers]))
    values = list(dict.fromkeys([*notes.values, *more.values]))
    if (identifiers, values) != (notes.identifiers, notes.values):
        notes.identifiers, notes.values = identifiers[:MOST_VALUES], values[:MOST_VALUES]
        notes.has_more_values |= max(len(identifiers), len(values)) > MOST_VALUES
        notes.clean = {}


class Sought:
    def __init__(self, matcher: Matcher, notes: Mapping[UUID, Notes]) -> None:
        self.matcher = matcher
        self._values = [(request, each) for request in notes for each in notes[request].values]
        self._hits: dict[UUID, Hit] = {}
        further: list[Erasure] = []
        for erasure in (each for each in matcher.erasures if each.id in notes):
            for each in notes[erasure.id].identifiers:
                own = {"id": uuid4(), "identifier_kind": each.kind}
                further.append(erasure.model_copy(update=own | each.model_dump(exclude={"kind"})))
                self._hits[further[-1].id] = Hit(erasure.id, each)
        self._further = matcher.for_others(further)
        self._hints = sorted({each.hint for _, each in self._values})
        self._of_values = [*self._hints, *ENCODED] if self._hints else []
        if not all(hint.isalnum() for hint in self._hints):
            self._of_values += ENCODED_LETTERS
        of_identifiers = [*search_patterns(matcher), *search_patterns(self._further)]
        self._patterns = list(dict.fromkeys([*of_identifiers, *self._of_values]))
        self._any = re.compile("|".join(self._patterns) or "(?!)", re.DOTALL)

    @property
    def pattern(self) -> str:
        """Each text with a hit matches it, or in lower case one of the `likes`."""
        words = {hint for hint in self._hints if hint.strip(".").isalnum()}
        return "|".join(each for each in self._patterns if each not in words)

    @property
    def likes(self) -> list[bytes]:
        """PostgreSQL compares these twice as fast in bytes as in text, let alone in a pattern."""
        words = [word for hint in self._hints if (word := hint.strip(".")).isalnum()]
        needed = (w for w in words if not any(part in w and part != w for part in words))
        return [f"%{word}%".encode() for word in needed]

    def hits_in(self, text: str) -> set[Hit]:
        if len(text) % 4 == 0 and re.fullmatch(BASE64, text):
            text += f" {base64.b64decode(text).decode(errors='replace')}"
        hits = set[Hit]()
        if len(text) <= _SHORT and not self._any.search(text.replace("İ", "I").lower()):
            return hits
        for part in near_matches(text, self._patterns):
            hits |= {Hit(request) for request in requests_named_in(part, self.matcher)}
            hits |= {self._hits[each] for each in requests_named_in(part, self._further)}
            for reading in readings_of(part) if near_matches(part, self._of_values) else ():
                hits |= {hit for hit, _, _ in self._values_in(reading)}
        return hits

    def spans_of(self, text: str, hits: set[Hit], *, is_about_them: bool) -> set[tuple[int, int]]:
        """Where these can be cut out with no doubt. In a row about the person, a word can too."""
        spans = set()
        for matcher in (self.matcher, self._further):
            for place in places_in(text, matcher.kinds, matcher.region):
                found = (self._hits.get(k, Hit(k)) for k in matcher.requests_of(*place.identities))
                spans |= set() if hits.isdisjoint(found) else {(place.start, place.end)}
        for hit, start, end in self._values_in(text):
            before, after = text[max(0, start - 6) : start], text[end : end + 6]
            if hit in hits and _means_them(hit.sort, before, after, is_about_them=is_about_them):
                spans.add((start, end))
        return spans

    def _values_in(self, text: str) -> Iterator[tuple[Hit, int, int]]:
        folded = _folded(text) if self._values else ""
        for request, value in self._values:
            for match in re.finditer(f"(?={value.hint})", folded):
                start = match.start() - value.offset
                end = start + value.length
                is_whole = (
                    start >= 0 and not (folded[start - 1 : start] + folded[end : end + 1]).strip()
                )
                if not is_whole or (value.sort == "part of a name" and text[start].islower()):
                    continue
                if _fingerprint(self.matcher, request, folded[start:end]) == value.fingerprint:
                    yield Hit(request, value), start, end


def _means_them(sort: Sort, before: str, after: str, *, is_about_them: bool) -> bool:
    """By the few characters on either side."""
    if re.search(r"\w[._-]$", before) or re.match(r"[_@-]\w|\.[a-z\d]", after):
        return False  # it is a part of a longer name
    is_quoted = before.endswith('"') and bool(re.match(r'[.!?\s]*"', after))
    return {
        "word": is_about_them or before.endswith("@"),
        "part of a name": is_about_them,
        "text": is_quoted or bool(re.fullmatch(r"(Re|AW|Fwd?): ", before, re.IGNORECASE)),
        "quoted": False,
    }.get(sort, True)


def _folded(text: str) -> str:
    """In lower case, with a space for each sign. No character changes its place."""
    return _NO_LETTER.sub(lambda m: " " * len(m[0]), text.replace("İ", "I").lower())


def _fingerprint(matcher: Matcher, request: UUID, folded: str) -> str:
    return matcher.fingerprint(request, f"value:{folded}")


def _described(matcher: Matcher, request: UUID, folded: str, sort: Sort) -> TellingValue:
    """The hint is its rarest part but no whole word. ASCII is found under more encodings."""
    size = _HINT_LENGTH + 2 * (len(folded) >= 10)
    parts = [folded[n : n + size] for n in range(len(folded) - size + 1)]
    best = max(
        parts,
        key=lambda p: (
            p not in folded.split(),
            p.isascii(),
            -p.count(" "),
            sum(map(_COMMONEST_FIRST.find, p)),
        ),
    )
    return TellingValue(
        fingerprint=_fingerprint(matcher, request, folded),
        hint="".join(map(_either_case, best)),
        offset=parts.index(best),
        length=len(folded),
        sort=sort,
    )


def _either_case(character: str) -> str:
    """Under the collation C, PostgreSQL knows the case of ASCII alone."""
    if character.isascii():
        return character.replace(" ", ".")
    cases = sorted({character, character.upper()[:1]})
    return "[" + "".join(f"\\U{ord(each):08x}" for each in cases) + "]"
