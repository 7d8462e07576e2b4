"""Reads `upkeep.toml`, however an editor saved it."""

import codecs
import os
import tomllib
from pathlib import Path
from typing import Any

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


def read_settings_file() -> dict[str, Any]:
    path = settings_path()
    if path == DEFAULT_FILE and not path.exists():
        return {}
    try:
        content = path.read_bytes()
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return tomllib.loads(content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; check UPKEEP_CONFIG") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
