"""One detector for each kind of personal data: what its columns are called, and how values look."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass

import phonenumbers
from stdnum import iban, luhn

from orchestration.common.wording import words_of

_ADDRESS = re.compile(
    r"(?<![\w.+-])(?<!//)[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}(?![\w-]|:[\w~/]|\.\w)"
)
_FILE_OR_LOGIN = re.compile(r"^git@|@\d+(\.\d+)?x\.|\.(png|jpe?g|gif|svg|webp|css|js|json)$", re.I)


@dataclass(frozen=True)
class Detector:
    kind: str
    # Both are matched against a column's words, joined by `_`.
    names: str
    names_among_people: str = "(?!)"  # which in another table, such as products, mean nothing
    finds: Callable[[str, str], list[str]] | None = None  # in a text, given the phone region
    categories: str = "SAU"  # of the types that can hold it, as in pg_type

    def knows(self, column: str, *, among_people: bool) -> bool:
        pattern = f"{self.names}|{self.names_among_people}" if among_people else self.names
        return bool(re.search(pattern, words_of(column)))


def _word(words: str) -> str:
    return f"(^|_)({words})($|_)"


def _addresses(text: str, _: str) -> list[str]:
    """Neither `logo@2x.png` nor `git@host.org:path` is one, nor the user in a URL."""
    found = _ADDRESS.findall(text) if "@" in text else []
    return [each for each in found if not _FILE_OR_LOGIN.search(each)]


def _phone_numbers(text: str, region: str) -> list[str]:
    # Without a + or a 0 in front, too many order numbers would pass.
    candidates = re.findall(r"(?<![\w.:-])(?:\+|\(?0)\d[\d /()-]{6,18}\d(?![\w-])", text)[:5]
    return [each for each in candidates if any(phonenumbers.PhoneNumberMatcher(each, region))]


def _ibans(text: str, _: str) -> list[str]:
    candidates = re.findall(
        r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?\d{1,3})?\b", text, re.IGNORECASE
    )
    return [each for each in candidates if iban.is_valid(each)]


def _card_numbers(text: str, _: str) -> list[str]:
    candidates = re.findall(
        r"(?<![\w-])(?:4\d|5[1-5]|3[47]|2[2-7]|6[05])(?:[ -]?\d){13,14}(?![\w-])", text
    )
    return [each for each in candidates if luhn.is_valid(re.sub(r"\D", "", each))]


def _ip_addresses(text: str, _: str) -> list[str]:
    def is_one(candidate: str) -> bool:
        try:
            # A version, such as 1.2.3.4 or 120.0.0.0, has small numbers or ends in zeros.
            is_version = not re.search(r"\d{3}|:", candidate) or re.search(
                r"^\d\.|\.0\.0$", candidate
            )
            return bool(ipaddress.ip_address(candidate)) and not is_version
        except ValueError:
            return False

    pattern = r"(?<![\w./:])(?:(?:\d{1,3}\.){3}\d{1,3}|[0-9a-f]{4}:[0-9a-f:]{5,34})(?![\w:]|\.\d)"
    return list(filter(is_one, re.findall(pattern, text)))


# The first that fits a column's name wins.
DETECTORS = [
    Detector(
        "secret",
        "passw|kennwort|" + _word("pwd|otp|totp"),
        "secret|token|api_key|private_key|" + _word("salt"),
    ),
    Detector(
        "email",
        r"(e_?mail|(^|_)mail)(_?(addr(ess)?|adresse)|s)?$|e_?mail_normali",
        finds=_addresses,
    ),
    Detector(
        "phone",
        "phone|telefon|handy|rufnummer|" + _word("tel|fax|mobile?|cell|msisdn"),
        finds=_phone_numbers,
    ),
    Detector("bank account", "iban|konto_?n|bank_account|account_number", finds=_ibans),
    Detector(
        "card number",
        "card_?n|credit_card|kreditkarte|kartennummer|last_?four|card_last|" + _word("pan"),
        finds=_card_numbers,
    ),
    Detector(
        "IP address",
        _word("ip|ipaddr|ipaddress|ipadresse|remote_addr"),
        finds=_ip_addresses,
        categories="SAI",
    ),
    Detector(
        "name",
        "(first|last|middle|given|family|maiden|nick|sur|vor|nach|geburts)_?name|contact_(name|person)|"
        "ansprechpartner|(card|account)_?holder|kontoinhaber|"
        "(customer|recipient|guest|patient|billing)_name",
        "^(full_?|display_|user_?|benutzer)?name$|^login$|empf(ä|ae)nger$",
    ),
    Detector("birth", "birth|geburt|" + _word("dob"), categories="SDN"),
    Detector(
        "official id",
        "passport|ausweis|steuer_?(id|n)|versicher(ten|ungs)_?n|social_security|national_id|"
        "drivers?_licen|" + _word("ssn"),
        "tax_?(id|n)|kennzeichen|licen[cs]e_plate",
    ),
    Detector(
        "postal address",
        "street|stra(ss|ß)e|hausn|anschrift|address_line",
        "postcode|postal|postleitzahl|address$|adresse$|^line$|"
        + _word("zip|plz|city|town|ort|wohnort"),
    ),
    Detector(
        "trait",
        "gender|geschlecht|salutation|anrede|nationalit|religion|konfession",
        "salary|gehalt|diagnos|allergi",
        categories="SENA",
    ),
    Detector(
        "trace",
        "user_agent|linkedin|xing",
        "avatar|photo|foto|device_id|" + _word("lat|latitude|lon|lng|longitude"),
        categories="SUNG",
    ),
    Detector(
        "free text",
        "(?!)",
        "bemerkung|notiz|kommentar|nachricht$|search_text|"
        + _word("notes?|comments?|remarks?|bio|body|message"),
    ),
]


def looks_personal(column: str) -> bool:
    """By its name alone, in a table that is known to be about people."""
    return any(detector.knows(column, among_people=True) for detector in DETECTORS)
