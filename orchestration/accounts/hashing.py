"""Passwords and random secrets, of which only hashes are stored."""

import hashlib
import secrets
from functools import cache
from typing import TYPE_CHECKING

from orchestration.common.errors import UsageError

if TYPE_CHECKING:
    from argon2 import PasswordHasher

FEWEST_CHARACTERS, MOST_CHARACTERS = 12, 1000


def hash_password(password: str) -> str:
    if not FEWEST_CHARACTERS <= len(password) <= MOST_CHARACTERS:
        raise UsageError(f"a password has {FEWEST_CHARACTERS} to {MOST_CHARACTERS} characters")
    return _argon2().hash(password)


def is_right(password: str, stored_hash: str | None) -> bool:
    """A missing hash takes as long, so that the time does not tell which accounts exist."""
    from argon2.exceptions import VerificationError

    try:
        return _argon2().verify(stored_hash or _hash_of_nothing_known(), password)
    except VerificationError:
        return False


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def hash_secret(secret: str) -> str:
    """Nobody can guess 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


@cache
def _argon2() -> "PasswordHasher":
    # Most commands never see a password, and need not load it.
    from argon2 import PasswordHasher

    return PasswordHasher()


@cache
def _hash_of_nothing_known() -> str:
    return hash_password(new_secret())
