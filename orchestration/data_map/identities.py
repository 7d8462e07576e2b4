"""One spelling for each value of an identifier, and the keyed fingerprints that stand in for it."""

import hmac
from contextlib import suppress

import phonenumbers

from orchestration.data_map.pseudonyms import PSEUDONYM, plain_hash


def identity_of(stored: str, kind: str, region: str) -> str:
    """What the value of an identifier's column is compared by."""
    if pseudonym := PSEUDONYM.fullmatch(stored):
        return pseudonym[1]
    if kind == "email":
        return plain_hash(stored)
    number = phone_number(stored, region) if kind == "phone" else None
    return f"{kind}:{number or stored.strip()}"


def phone_number(text: str, region: str) -> str | None:
    with suppress(phonenumbers.NumberParseException):
        if phonenumbers.is_possible_number(number := phonenumbers.parse(text, region)):
            return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
    return None


def fingerprint(key: bytes, identity: str) -> str:
    # Stored requests and archives depend on this exact form.
    return hmac.digest(key, f"erasure:{identity}".encode(), "sha256").hex()
