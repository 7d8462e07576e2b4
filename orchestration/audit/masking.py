"""Masks the keys that could be personal or secret, since records and runs cannot be erased."""

import hmac
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from orchestration.audit.hashing_keys import current_key, known_keys
from orchestration.settings import Settings

MASKED = re.compile(r"masked:[0-9a-f]{20}")
_LIKE_A_PHONE_OR_CARD = re.compile(r"\d{10,16}")
UUID_TEXT = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


@dataclass(frozen=True)
class KeyMask:
    """How the rows of one table are named in records, receipts, alerts and Dagster's history."""

    table: str
    settings: Settings
    hides: Literal["every key", "all but UUIDs", "long numbers", "addresses"]

    def shown(self, key: str) -> str:
        return _masked(self._secret, key) if self._is_hidden(key) else key

    def each(self, keys: Iterable[str]) -> list[str]:
        keys = list(keys)
        return keys if self._are_all_short_ids(keys) else [self.shown(key) for key in keys]

    def in_order(self, keys: Collection[str]) -> list[str]:
        return self.each(in_order(keys))

    def _are_all_short_ids(self, keys: list[str]) -> bool:
        """The usual case, judged for a whole batch at once."""
        is_short = self.hides == "long numbers" and max(map(len, keys), default=0) < 10
        return is_short and "@" not in "".join(keys)

    def _is_hidden(self, key: str) -> bool:
        if self.hides == "addresses":
            return "@" in key
        if self.hides == "long numbers":
            return "@" in key or bool(_LIKE_A_PHONE_OR_CARD.fullmatch(key))
        return self.hides == "every key" or not UUID_TEXT.fullmatch(key)

    @cached_property
    def _secret(self) -> bytes:
        return current_key(self.settings)


def spellings(settings: Settings, keys: Iterable[str]) -> list[str]:
    """Each way in which a record may name these keys: as they are, or masked with any key."""
    secrets = known_keys(settings).values()
    return [name for key in keys for name in (key, *(_masked(each, key) for each in secrets))]


def behind(settings: Settings, masks: Collection[str], keys: Iterable[str]) -> list[str]:
    """The keys, among those given, that these masks stand for."""
    secrets = known_keys(settings).values()
    return [key for key in keys if any(_masked(each, key) in masks for each in secrets)]


def in_order(keys: Collection[str]) -> list[str]:
    """Numbers come out in their own order."""
    return sorted(keys, key=lambda key: (len(key), key))


def _masked(secret: bytes, key: str) -> str:
    # Stored records depend on this exact form, which docs/audit.md specifies.
    return "masked:" + hmac.digest(secret, f"key:{key}".encode(), "sha256").hex()[:20]
