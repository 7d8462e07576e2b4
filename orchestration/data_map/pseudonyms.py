"""The one place where an address is normalised and hashed. Keys never reach the database."""

import hashlib
import hmac
import re
import unicodedata
from binascii import b2a_base64
from collections.abc import Mapping

from orchestration.audit.hashing_keys import pseudonym_keys
from orchestration.settings import Settings

PSEUDONYM = re.compile(r"((?:sha256|hmac-sha256:[0-9a-f]{8}):[A-Za-z0-9+/]{43}=)(?:#[^@]*)?")
# What an erasure leaves in a column that may not be NULL.
ERASED = "erased#"


def visible(text: str) -> str:
    """Without the spaces and the invisible characters that copying leaves around a value."""
    if text.isascii():
        return text.strip()
    return text.strip("".join(c for c in text if c.isspace() or unicodedata.category(c) == "Cf"))


def plain_hash(address: str) -> str:
    return "sha256:" + b2a_base64(hashlib.sha256(_normal(address)).digest(), newline=False).decode()


class Pseudonyms:
    def __init__(self, settings: Settings) -> None:
        self.keys = pseudonym_keys(settings)
        self.current_key = None if settings.retention.plain_hash else next(iter(self.keys), None)

    def of(self, value: str | None) -> str | None:
        if not (value := value and visible(value)):
            return None
        if "@" not in value and (PSEUDONYM.fullmatch(value) or value.startswith(ERASED)):
            return value
        return self._keyed(value, self.current_key) if self.current_key else plain_hash(value)

    def of_each(self, values: Mapping[str, str | None]) -> dict[str, str | None]:
        return {key: self.of(value) for key, value in values.items()}

    def identities(self, address: str) -> set[str]:
        """Every identity that this address can have in the tables."""
        return {plain_hash(address), *(self._keyed(address, each) for each in self.keys)}

    def _keyed(self, address: str, key: str) -> str:
        digest = hmac.digest(self.keys[key], _normal(address), "sha256")
        return f"hmac-sha256:{key}:{b2a_base64(digest, newline=False).decode()}"


def _normal(address: str) -> bytes:
    return address.strip().lower().encode(errors="replace")
