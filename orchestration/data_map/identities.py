"""What an identifier is compared by, and the keyed fingerprints that stand in for it."""

import csv
import hmac
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parseaddr

import idna
import phonenumbers
from phonenumbers import PhoneNumber, PhoneNumberFormat

from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import Field
from orchestration.data_map.json_text import values_at
from orchestration.data_map.pseudonyms import ERASED, PSEUDONYM, plain_hash, visible
from orchestration.settings.tables import Constant

EXTENSION = ";ext="
_SHAPES = {"email": "@|sha256:", "phone": "[1-9].*[0-9]{2}|sha256:"}


def identifiers_in(entry: MapEntry, row: Mapping[str, str | None]) -> Iterator[tuple[str, str]]:
    """A row's identifiers with their kinds, except what a rule or an erasure has written."""
    for kind, names in entry.identifiers.items():
        for name in names:
            part, how = Field.parse(name), entry.personal.get(name)
            for value in stored_values(row.get(part.column), part):
                is_constant = isinstance(how, Constant) and value == how.constant
                if not (is_constant or value.startswith(ERASED)):
                    yield kind, value


def stored_values(text: str | None, part: Field) -> list[str]:
    """A field's values, from its column's text. An array or a JSON list has several."""
    found = values_at(text, part.path) if text and part.path else [text or ""]
    return [item for value in found for item in _items(value) if visible(item)]


def identities_of(stored: str, kind: str, region: str) -> set[str]:
    """Two values name the same person if they have an identity in common."""
    if pseudonym := PSEUDONYM.fullmatch(stored):
        return {pseudonym[1]}
    if kind == "email":
        # Stored requests know an address by the spelling in which it was given.
        bare = parseaddr(stored)[1] if stored.endswith(">") else ""
        return set(map(plain_hash, {stored, plain_address(bare or stored)}))
    numbers = _stored_numbers(visible(stored), region) if kind == "phone" else []
    return {f"{kind}:{each}" for each in numbers or [visible(stored)]}


def looks_like(kind: str, value: str) -> bool:
    """Whether a value has the shape of an identifier or a pseudonym, which `n/a` has not."""
    return bool(re.search(_SHAPES.get(kind, r"\w"), value))


def plain_address(text: str) -> str:
    """With composed accents, and its domain in Unicode."""
    address = unicodedata.normalize("NFC", visible(text))
    local, at, domain = address.rpartition("@")
    if at and (not domain.isascii() or "xn--" in domain.lower()):
        with suppress(UnicodeError):
            return f"{local}@{idna.decode(idna.encode(domain, uts46=True))}"
    return address


def spellings_of(address: str) -> set[str]:
    """The forms in which it may have been stored when its pseudonym was made."""
    local, _, domain = (plain := plain_address(address)).rpartition("@")
    forms = {plain}
    with suppress(UnicodeError):
        forms.add(f"{local}@{idna.encode(domain, uts46=True).decode()}")
    return {address, *forms, *(unicodedata.normalize("NFD", form) for form in forms)}


def phone_numbers(text: str, region: str) -> list[str]:
    """The numbers that it may stand for, the likeliest first. Applications may drop the plus."""
    local = _parsed(text, region)
    abroad = _parsed(f"+{text}", region) if re.match("[1-9]", text) else None
    if not (abroad and phonenumbers.is_valid_number(abroad)) or (
        local and _is_as_dialled(local, text)
    ):
        abroad = None
    return list(dict.fromkeys(international(each) for each in (abroad, local) if each))


def less_likely_identities(stored: str, region: str) -> set[str]:
    """For a stored number that is probably foreign and lacks its +, the reading as a local one."""
    numbers = phone_numbers(visible(stored), region)
    return {f"phone:{each}" for each in numbers[1:]}


def is_written_out(number: str, text: str) -> bool:
    """Whether the text has its country code or its trunk prefix, as an invoice's number has not."""
    parsed, digits = phonenumbers.parse(number), phonenumbers.normalize_digits_only(text)
    national = phonenumbers.format_number(parsed, PhoneNumberFormat.NATIONAL)
    return len(digits) >= len(phonenumbers.normalize_digits_only(national))


def is_valid(number: str) -> bool:
    return phonenumbers.is_valid_number(phonenumbers.parse(number))


def international(number: PhoneNumber) -> str:
    extension = f"{EXTENSION}{number.extension}" if number.extension else ""
    return phonenumbers.format_number(number, PhoneNumberFormat.E164) + extension


def fingerprint(key: bytes, identity: str) -> str:
    # Stored requests and archives depend on this exact form.
    return hmac.digest(key, f"erasure:{identity}".encode(), "sha256").hex()


def _stored_numbers(text: str, region: str) -> list[str]:
    """People type a remark beside it, or a second number."""
    found = (international(each.number) for each in phonenumbers.PhoneNumberMatcher(text, region))
    if re.search("[A-Za-z]{3}", text):  # the parser would dial the letters
        return list(found) or phone_numbers(text, region)
    return phone_numbers(text, region) or list(found)


def _parsed(text: str, region: str) -> PhoneNumber | None:
    with suppress(phonenumbers.NumberParseException):
        if phonenumbers.is_possible_number(number := phonenumbers.parse(text, region)):
            return number
    return None


def _is_as_dialled(number: PhoneNumber, text: str) -> bool:
    """Whether the text is a real number, as people write it within their country."""
    national = phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL)
    digits = phonenumbers.normalize_digits_only
    return digits(national) == digits(text) and phonenumbers.is_valid_number(number)


def _items(text: str) -> list[str]:
    """In an archive a column has no type, so a list is known by its text."""
    with suppress(ValueError, RecursionError, csv.Error):
        if text[:1] + text[-1:] in ("[]", '""'):
            found = json.loads(text, parse_int=str)
            return [
                v for v in (found if isinstance(found, list) else [found]) if isinstance(v, str)
            ]
        if text[:1] + text[-1:] == "{}":
            items = next(csv.reader([text.strip("{}")], escapechar="\\"), [])
            return [item for item in items if item != "NULL"]
    return [text]
