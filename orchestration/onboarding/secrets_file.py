"""Puts the database's URL and fresh secrets into `.env`, which only its owner can read."""

import base64
import os
import secrets
from collections.abc import Callable, Mapping

from dotenv import set_key

from orchestration.common.errors import UsageError
from orchestration.settings import Settings
from orchestration.settings.files import ENV_FILE, env_file, require_env_file_in_utf8

FILE = ENV_FILE
_SECRETS: dict[str, Callable[[], str]] = {
    "api_token": lambda: secrets.token_hex(32),
    "pseudonym_keys": lambda: secrets.token_hex(32),
    "signing_secrets": lambda: "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode(),
}


def fresh_secrets(*names: str) -> dict[str, str]:
    return {f"UPKEEP_{name.upper()}": _SECRETS[name]() for name in names}


def missing_secrets(settings: Settings) -> dict[str, str]:
    """A secret that is set is never replaced, since pseudonyms and signatures depend on it."""
    return fresh_secrets(*(name for name in _SECRETS if not getattr(settings, name)))


def unsaved_databases(settings: Settings) -> dict[str, str]:
    """A service does not get the shell's variables, and would make itself other databases."""
    urls = {
        "UPKEEP_DATABASE_URL": settings.database_url,
        "DAGSTER_POSTGRES_URL": settings.dagster_postgres_url,
    }
    saved = env_file()
    return {name: url.get_secret_value() for name, url in urls.items() if url and name not in saved}


def only_exported() -> list[str]:
    """The names of Upkeep's variables that `.env` lacks."""
    saved, names = env_file(), ("UPKEEP_", "DAGSTER_HOME", "DAGSTER_POSTGRES_URL")
    return sorted(name for name in os.environ if name.startswith(names) and name not in saved)


def store(variables: Mapping[str, str]) -> None:
    require_env_file_in_utf8()
    try:
        for name, value in variables.items():
            FILE.touch(mode=0o600)
            FILE.chmod(0o600)
            set_key(FILE, name, value, quote_mode="never")
    except OSError as error:
        raise UsageError(f"cannot write {FILE}: {error.strerror}") from None
