"""What names a person: a mail address, a phone number or any other id, in one spelling."""

import re
from dataclasses import dataclass, field
from email.utils import getaddresses
from typing import Self

from orchestration.common.errors import UsageError
from orchestration.data_map.identities import (
    EXTENSION,
    is_valid,
    phone_numbers,
    plain_address,
    spellings_of,
)
from orchestration.data_map.pseudonyms import Pseudonyms, visible

MOST_CHARACTERS = 1000
_OTHER_DIGITS = r"[\u0660-\u0669\u06f0-\u06f9\uff10-\uff19]{2}"  # Arabic and full-width ones
_ADDRESS = re.compile(r"[^\s@<>,;]+@[^\s@<>,;]+")


@dataclass(frozen=True)
class Identifier:
    kind: str
    value: str = field(repr=False)
    as_typed: str = field(repr=False)

    @classmethod
    def parse(cls, typed: str, kind: str, region: str) -> Self:
        """No error repeats the input."""
        text, kind = visible(typed), kind.lower()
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
            return cls(kind, plain_address(found[0]), found[0])
        if kind == "phone":
            if not (numbers := phone_numbers(text, region)):
                raise UsageError("that is not a phone number; write it like +49 30 23125 000")
            if len(numbers) > 1 and all(is_valid(each) for each in numbers):
                raise UsageError(
                    "that could be a number here or abroad; begin it with + and its country code"
                )
            return cls(kind, numbers[0], text)
        return cls(kind, text, text)

    def pseudonyms(self, pseudonyms: Pseudonyms) -> set[str]:
        return set[str]().union(*map(pseudonyms.identities, self._spellings))

    def identities(self, pseudonyms: Pseudonyms) -> set[str]:
        """All that `identities_of` can give for a stored value that is this person's."""
        own = set() if self.kind == "email" else {f"{self.kind}:{self.value}"}
        if self.kind == "phone" and EXTENSION not in self.value:
            own.add(f"phone:{self.value}{EXTENSION}")  # a number without an extension
        return self.pseudonyms(pseudonyms) | own

    def hints(self, pseudonyms: Pseudonyms) -> list[str]:
        """Patterns of a few characters, which narrow a search in SQL and name nobody."""
        if self.kind == "email":
            local = self.value.rpartition("@")[0]
            starts = {each.rpartition("@")[2][:1] for each in self._spellings}
            own = {f"{_pattern(local[-3:])}@{_pattern(start)}" for start in starts}
        elif self.kind == "phone":
            digits = r"\W{0,3}".join(self.value.partition(EXTENSION)[0][-4:])
            own = {f"{digits}($|[^0-9a-d])", _OTHER_DIGITS}  # `ext` or `x` may follow
        else:
            own = {_pattern(self.value[-3:])}
        digests = (each.rpartition(":")[2] for each in self.pseudonyms(pseudonyms))
        return [*sorted(own), *sorted(f":{_pattern(digest[:3])}" for digest in digests)]

    @property
    def _spellings(self) -> set[str]:
        if self.kind == "email":
            return spellings_of(self.as_typed)
        without_plus = [self.value[1:]] if self.kind == "phone" else []
        return {self.value, self.as_typed, *without_plus}


def _pattern(text: str) -> str:
    # PostgreSQL and Python disagree on the case of other letters, and an encoding may hide them.
    return "".join(c.lower() if c.isascii() and c.isalnum() else ".{1,12}" for c in text)
