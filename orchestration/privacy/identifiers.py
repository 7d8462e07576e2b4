"""What names a person: a mail address, a phone number or any other id, in one spelling."""

import html
import quopri
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.utils import getaddresses
from typing import Self
from urllib.parse import unquote, unquote_plus

import phonenumbers

from orchestration.data_map.identities import phone_number
from orchestration.data_map.pseudonyms import PSEUDONYM, Pseudonyms, plain_hash
from orchestration.errors import UsageError

MOST_CHARACTERS = 1000
# The ways of writing an address in which its last letters and its @ may not stand as they are.
ENCODED = ["%40", "%2540", r"\\u00", "&#", "&commat;", "=40", r"=\r?\n"]

_ADDRESS = re.compile(r"[^\s@<>,;]+@[^\s@<>,;]+")
_DOMAIN = re.compile(r"@[\w-]+(?:\.[\w-]+)*")
# Where an address begins in free text is a guess, so each reading is tried.
_LOCAL_PARTS_REVERSED = [re.compile(rf"[\w.+{more}-]+") for more in ("", "%", "%'", r"%'=&\\")]


@dataclass(frozen=True)
class Identifier:
    kind: str
    value: str = field(repr=False)
    as_typed: str = field(repr=False)

    @classmethod
    def parse(cls, typed: str, kind: str, region: str) -> Self:
        """No error repeats the input."""
        text, kind = typed.strip("\ufeff \t\r\n"), kind.lower()
        if not text or len(text) > MOST_CHARACTERS or "\0" in text:
            raise UsageError(f"give the person's {kind}: 1 to {MOST_CHARACTERS} characters of text")
        if kind == "email":
            bare = re.sub("^mailto:", "", text, flags=re.IGNORECASE)
            found = (
                [bare]
                if _ADDRESS.fullmatch(bare)
                else [a for _, a in getaddresses([bare]) if "@" in a]
            )
            if len(found) != 1 or not _ADDRESS.fullmatch(found[0]):
                raise UsageError(
                    "that is not one mail address; for another identifier, give its kind"
                )
            return cls(kind, found[0], found[0])
        if kind == "phone":
            if not (number := phone_number(text, region)):
                raise UsageError("that is not a phone number; write it like +49 30 23125 000")
            return cls(kind, number, text)
        return cls(kind, text, text)

    def pseudonyms(self, pseudonyms: Pseudonyms) -> set[str]:
        return pseudonyms.identities(self.value) | pseudonyms.identities(self.as_typed)

    def identities(self, pseudonyms: Pseudonyms) -> set[str]:
        """All that `identity_of` can give for a stored value that is this person's."""
        own = set() if self.kind == "email" else {f"{self.kind}:{self.value}"}
        return self.pseudonyms(pseudonyms) | own

    def hints(self, pseudonyms: Pseudonyms) -> list[str]:
        """Patterns of a few characters, which narrow a search in SQL and name nobody."""
        if self.kind == "email":
            local, _, domain = self.value.rpartition("@")
            own = f"{_pattern(local[-3:])}@{_pattern(domain[:1])}"
        elif self.kind == "phone":
            own = r"\W{0,3}".join(self.value[-4:])
        else:
            own = _pattern(self.value[-3:])
        digests = (each.rpartition(":")[2] for each in self.pseudonyms(pseudonyms))
        return [own, *sorted(f":{_pattern(digest[:3])}" for digest in digests)]


def identities_in(text: str, kinds: set[str], region: str) -> set[str]:
    """The addresses, phone numbers and pseudonyms in a text, however it is encoded."""
    readings = {text}
    for decode in _DECODERS:
        readings |= {decode(reading) for reading in readings}
    found = {each for reading in readings for each in PSEUDONYM.findall(reading)}
    if "email" in kinds:
        found |= {
            plain_hash(each) for reading in readings for each in (reading, *_addresses(reading))
        }
    if "phone" in kinds:
        found |= {
            f"phone:{each}" for reading in readings for each in _phone_numbers(reading, region)
        }
    return found


def _pattern(text: str) -> str:
    # PostgreSQL and Python disagree on the case of other letters, and an encoding may hide them.
    return "".join(c.lower() if c.isascii() and c.isalnum() else ".{1,12}" for c in text)


def _addresses(text: str) -> Iterator[str]:
    for domain in _DOMAIN.finditer(text):
        before = text[max(0, domain.start() - 64) : domain.start()][::-1]
        for pattern in _LOCAL_PARTS_REVERSED:
            if local := pattern.match(before):
                yield local[0][::-1] + domain[0]
                yield local[0][::-1].lstrip(".+-_'") + domain[0].rstrip("-_")


def _phone_numbers(text: str, region: str) -> Iterator[str]:
    for match in phonenumbers.PhoneNumberMatcher(text, region, phonenumbers.Leniency.POSSIBLE):
        yield phonenumbers.format_number(match.number, phonenumbers.PhoneNumberFormat.E164)


def _without_json_escapes(text: str) -> str:
    return re.sub(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])", lambda m: chr(int(m[1] or "20", 16)), text)


def _without_quoted_printable(text: str) -> str:
    if not re.search(r"=40|=\r?\n", text):
        return text
    return quopri.decodestring(text.encode(errors="replace")).decode(errors="replace")


_DECODERS: list[Callable[[str], str]] = [
    _without_json_escapes,
    _without_quoted_printable,
    html.unescape,
    unquote,
    lambda text: unquote_plus(text) if "%40" in text else text,
]
