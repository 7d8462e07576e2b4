"""Finds addresses, phone numbers and pseudonyms in free text."""

import html
import quopri
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote, unquote_plus

import phonenumbers

from orchestration.data_map.identities import (
    identities_of,
    international,
    is_written_out,
    phone_numbers,
)
from orchestration.data_map.pseudonyms import PSEUDONYM

# The ways of writing an address in which its last letters and its @ may not stand as they are.
ENCODED = ["%40", "%2540", r"\\u00", "&#", "&commat;", "=40", r"=\r?\n"]
# The same for a name's spaces, and its letters beyond ASCII.
ENCODED_LETTERS = [
    "[%=]20",
    "[%=][c-e][0-9a-f][%=]",
    "&[a-z]{1,2}(uml|acute|grave|lig|tilde|cedil|circ|slash|ring|caron|sp);",
]

_LETTER = r"\w\u0300-\u036f"  # an accent may follow its letter as a character of its own
_DOMAIN = re.compile(rf"(?:@|%40)[{_LETTER}-]+(?:\.[{_LETTER}-]+)*")
_WORD = rf"[{_LETTER}.+-]+"
# Where an address begins in free text is a guess, so it is read with and without these signs.
_LOCAL_PARTS_REVERSED = [
    re.compile(rf"{part}(?:['\u2019]+{part})*")
    for part in (_WORD, rf"[{_LETTER}.+%-]+", rf"[{_LETTER}.+%=&\\-]+")
]
_APOSTROPHE = re.compile("&#0*39;|&#x27;|&apos;", re.IGNORECASE)
# Scripts that put no space between a word and an address.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]")
_NEXT_SENTENCE = re.compile(r"(?<=[a-z])\.[A-Z][a-z]+$")
_DIGIT_GROUP = re.compile(r"(?<![A-Za-z\d+])[+(]{0,2}\d(?:[().\d/-]{0,24}[\d)])?(?![A-Za-z\d])")
_MOST_GROUPS = 7


@dataclass(frozen=True)
class TextSpan:
    start: int
    end: int
    identities: set[str]


def readings_of(text: str) -> set[str]:
    """The text as it is, and decoded in each of the usual ways."""
    readings = {_APOSTROPHE.sub("'", text)}
    for decode in _DECODERS:
        readings |= {decode(reading) for reading in readings}
    return readings


def identities_in(text: str, kinds: set[str], region: str) -> set[str]:
    readings = readings_of(text)
    found = [place.identities for each in readings for place in places_in(each, kinds, region)]
    found += [identities_of(each, "email", region) for each in readings if "email" in kinds]
    return set[str]().union(*found)


def places_in(text: str, kinds: set[str], region: str) -> Iterator[TextSpan]:
    """The spans may overlap."""
    for match in PSEUDONYM.finditer(text):
        yield TextSpan(*match.span(1), {match[1]})
    readings = {text, _UNSPACED.sub(" ", text)} if "email" in kinds else ()
    for start, end in {span for each in readings for span in _addresses(each)}:
        spelt = text[start:end].replace("\u2019", "'").replace("''", "'")
        address = spelt if "@" in spelt else unquote(spelt)
        yield TextSpan(start, end, identities_of(address, "email", region))
    if "phone" in kinds:
        yield from _phone_numbers(text, region)


def _phone_numbers(text: str, region: str) -> Iterator[TextSpan]:
    """The library takes neighbouring digits for a part of the number, so groups are tried too."""
    spans, has_extension = {*_runs_of_groups(text)}, set[int]()
    for found in phonenumbers.PhoneNumberMatcher(text, region, phonenumbers.Leniency.POSSIBLE):
        if found.number.extension:
            has_extension |= {*range(found.start, found.end)}
            yield TextSpan(found.start, found.end, {f"phone:{international(found.number)}"})
        spans.add((found.start, found.end))
    for start, end in (span for span in spans if span[0] not in has_extension):
        spelt = text[start:end]
        numbers = (each for each in phone_numbers(spelt, region) if is_written_out(each, spelt))
        yield TextSpan(start, end, {f"phone:{each}" for each in numbers})


def _runs_of_groups(text: str) -> Iterator[tuple[int, int]]:
    starts, last = list[int](), 0
    for group in _DIGIT_GROUP.finditer(text):
        goes_on = text[last : group.start()].strip() in ("", "-", "/")
        starts, last = (
            [*(starts[1 - _MOST_GROUPS :] if goes_on else ()), group.start()],
            group.end(),
        )
        yield from ((start, last) for start in starts if 6 <= last - start <= 30)


def _addresses(text: str) -> Iterator[tuple[int, int]]:
    for domain in _DOMAIN.finditer(text):
        at, end = domain.span()
        before = text[max(0, at - 64) : at][::-1]
        for match in filter(None, (each.match(before) for each in _LOCAL_PARTS_REVERSED)):
            local, previous = match[0][::-1], before[match.end() : match.end() + 1]
            trimmed = local.lstrip(".+-_")
            # As in E'…' and u'…', an apostrophe that is closed after the address is a quote.
            is_quoted = text[end : end + 1] == "'" and previous != "'"
            readings = {local, trimmed, local.partition("'")[2] if is_quoted else ""}
            readings.add(local[1:] if previous == "\\" else "")  # such as \n in JSON
            for reading in filter(None, readings):
                for name in (domain[0], domain[0].rstrip("-_"), _NEXT_SENTENCE.sub("", domain[0])):
                    yield at - len(reading), at + len(name)


def _without_json_escapes(text: str) -> str:
    return re.sub(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])", lambda m: chr(int(m[1] or "20", 16)), text)


def _without_quoted_printable(text: str) -> str:
    if not re.search(r"=[24]0|=[C-E][0-9A-F]=|=\r?\n", text):
        return text
    return quopri.decodestring(text.encode(errors="replace")).decode(errors="replace")


_DECODERS: list[Callable[[str], str]] = [
    _without_json_escapes,
    _without_quoted_printable,
    html.unescape,
    unquote,
    lambda text: unquote_plus(text) if "%40" in text else text,
]
