"""Puts the database's URL and fresh secrets into `.env`, which only its owner can read."""

import base64
import secrets
from collections.abc import Mapping
from pathlib import Path

from dotenv import set_key

from orchestration.settings import Settings

FILE = Path(".env")


def missing_secrets(settings: Settings) -> dict[str, str]:
    """One that is set is never replaced: pseudonyms and signatures depend on it."""
    fresh = {
        "api_token": secrets.token_hex(32),
        "pseudonym_keys": secrets.token_hex(32),
        "signing_secrets": "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode(),
    }
    return {f"UPKEEP_{name.upper()}": fresh[name] for name in fresh if not getattr(settings, name)}


def store(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        FILE.touch(mode=0o600)
        FILE.chmod(0o600)
        set_key(FILE, name, value, quote_mode="never")
