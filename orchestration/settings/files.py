"""Reads `upkeep.toml`, however an editor saved it."""

import os
import tomllib
from pathlib import Path
from typing import Any

import webencodings
from dotenv import dotenv_values

from orchestration.errors import UsageError

DEFAULT_FILE = Path("upkeep.toml")


def environment() -> dict[str, str]:
    """The process's variables, over those in `.env`."""
    try:
        from_file = dotenv_values(".env", encoding="utf-8-sig")
    except UnicodeError:
        raise UsageError(".env is not UTF-8 text; save it as UTF-8") from None
    return {name: value for name, value in from_file.items() if value} | dict(os.environ)


def settings_path() -> Path:
    return Path(environment().get("UPKEEP_CONFIG") or DEFAULT_FILE).expanduser()


def text_of(content: bytes) -> str:
    """UTF-8, or whatever a byte-order mark says."""
    return str(webencodings.decode(content, "utf-8", errors="strict")[0])


def read_settings_file() -> dict[str, Any]:
    path = settings_path()
    if path == DEFAULT_FILE and not path.exists():
        return {}
    try:
        return tomllib.loads(text_of(path.read_bytes()))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; check UPKEEP_CONFIG") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
