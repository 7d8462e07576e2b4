"""Reads the environment, `.env` and `upkeep.toml`, however an editor saved them."""

import io
import os
import re
import tomllib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import webencodings
from dotenv import dotenv_values
from dotenv.parser import parse_stream

from orchestration.common.errors import UsageError
from orchestration.settings.snapshot import Snapshot

DEFAULT_FILE = Path("upkeep.toml")
ENV_FILE = Path(".env")
_MOST_BYTES = 2_000_000
_MOST_LINES = 2000  # of `.env`, whose parser's time grows with their square
# The parser's memory grows with the square of a key's parts. The deepest real key has six.
_MOST_PARTS = 20
_DEEP_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{_MOST_PARTS}}}"""
)


def environment() -> dict[str, str]:
    """The process's variables, over those in `.env`."""
    if snapshot := Snapshot.inherited():
        return snapshot.variables
    return env_file() | {name: value for name, value in os.environ.items() if value}


def env_file() -> dict[str, str]:
    return _variables_in(_read(ENV_FILE) if ENV_FILE.exists() and not ENV_FILE.is_dir() else "")


def require_env_file_in_utf8() -> None:
    """Dagster reads the file too, and `init` writes to it. Neither can do that in UTF-16."""
    if env_file() and b"\0" in ENV_FILE.read_bytes():
        raise UsageError(f"{ENV_FILE} is not UTF-8 text; save it as UTF-8")


@lru_cache(maxsize=1)
def _variables_in(text: str) -> dict[str, str]:
    if len(text.splitlines()) > _MOST_LINES:
        raise UsageError(f"{ENV_FILE} is over the limit of {_MOST_LINES:,} lines")
    # The library skips such a line, which may be the one that names the database.
    for binding in parse_stream(io.StringIO(text, newline=None)):
        if binding.error:
            source = binding.original.string
            line = binding.original.line + source.removesuffix(source.lstrip()).count("\n")
            raise UsageError(f"{ENV_FILE}: line {line} is not NAME=value; is a quote left open?")
    found = dotenv_values(stream=io.StringIO(text, newline=None))
    return {name: value for name, value in found.items() if value}


def settings_path() -> Path:
    return Path(environment().get("UPKEEP_CONFIG") or DEFAULT_FILE).expanduser()


def text_of(content: bytes) -> str:
    """UTF-8, or whatever a byte-order mark says."""
    return str(webencodings.decode(content, "utf-8", errors="strict")[0])


def read_settings_file() -> dict[str, Any]:
    return _parsed(settings_path(), _settings_text())


def settings_file_on_disk() -> dict[str, Any]:
    """The settings file as it is now, whatever this process was started with."""
    return _parsed(settings_path(), _text_on_disk())


def _parsed(path: Path, text: str) -> dict[str, Any]:
    if _DEEP_KEY.search(text):
        raise UsageError(f"{path} has a key with more than {_MOST_PARTS} parts")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise UsageError(f"{path} nests its brackets too deeply") from None


def pinned(variables: Mapping[str, str]) -> dict[str, str]:
    """An environment in which a process goes on seeing these variables and the file as it is."""
    return Snapshot.of(variables, _settings_text()).as_environment()


def _settings_text() -> str:
    if snapshot := Snapshot.inherited():
        return snapshot.settings_text
    return _text_on_disk()


def _text_on_disk() -> str:
    path = settings_path()
    return (
        "" if path == DEFAULT_FILE and not path.exists() else _read(path, "; check UPKEEP_CONFIG")
    )


def _read(path: Path, advice: str = "") -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise UsageError(f"{path} is over the limit of {_MOST_BYTES // 10**6} MB")
        if "\0" in (text := text_of(content)):  # UTF-16 without its mark is valid UTF-8
            raise UnicodeError
        return text
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}{advice}") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
