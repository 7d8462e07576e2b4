"""The secret keys behind pseudonyms, fingerprints and masks. None reaches the database."""

import fcntl
import hmac
import secrets

from orchestration.common.local_files import write_file
from orchestration.settings import Settings

LOCAL_KEY_FILE = "erasure.key"


def key_id(key: bytes) -> str:
    return hmac.digest(key, b"upkeep key id", "sha256").hex()[:8]


def pseudonym_keys(settings: Settings) -> dict[str, bytes]:
    """By id, the current one first."""
    keys = [key.get_secret_value().encode() for key in settings.pseudonym_keys]
    return {key_id(key): key for key in keys}


def known_keys(settings: Settings) -> dict[str, bytes]:
    """The pseudonym keys, and then the one that Upkeep made for lack of them."""
    file = settings.home / LOCAL_KEY_FILE
    local = file.read_bytes().strip() if file.exists() else b""
    return pseudonym_keys(settings) | ({key_id(local): local} if local else {})


def current_key(settings: Settings) -> bytes:
    """Makes a local key if there is none, since a request must not wait for a setting."""
    if not known_keys(settings):
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (settings.home / "key.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not known_keys(settings):
                write_file(settings.home / LOCAL_KEY_FILE, secrets.token_hex(32).encode())
    return next(iter(known_keys(settings).values()))
