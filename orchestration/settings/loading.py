"""Loads the settings, and words each mistake as the key and its likely fix."""

import difflib
import os
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import SettingsError

from orchestration.common.errors import UsageError
from orchestration.settings.files import environment
from orchestration.settings.root import Settings
from orchestration.settings.snapshot import Snapshot
from orchestration.settings.values import suggestion

_MOST_MISTAKES = 30
_LONGEST_MISTAKE = 1000


def load_settings(**given: Any) -> Settings:
    """What is `given` wins over the environment and the files."""
    if snapshot := Snapshot.inherited():
        os.environ.update(snapshot.variables)  # for libraries, which Dagster's copy would mislead
    mistakes = _misspelt_variables()
    try:
        settings = Settings(**given)
        if settings.live and os.environ.get("UPKEEP_LIVE") == "" and not snapshot:
            mistakes.append(
                "UPKEEP_LIVE is empty, and a file lists live jobs; unset it, or set it to none"
            )
    except ValidationError as error:
        mistakes += map(_word, error.errors(include_url=False)[:_MOST_MISTAKES])
    except SettingsError as error:
        mistakes.append(str(error))
    except RecursionError:
        mistakes.append("a value is nested too deeply")
    if mistakes:
        lines = dict.fromkeys(mistake[:_LONGEST_MISTAKE] for mistake in mistakes)
        raise UsageError("\n  ".join(["The settings are not valid:", *lines]))
    return settings


def _misspelt_variables() -> list[str]:
    # Only near misses: platforms add variables of their own, such as UPKEEP_SERVICE_HOST.
    known = ["CONFIG", *map(str.upper, Settings.model_fields)]
    given = [name.removeprefix("UPKEEP_") for name in environment() if name.startswith("UPKEEP_")]
    return [
        f"UPKEEP_{name}: unknown variable; did you mean UPKEEP_{close[0]}?"
        for name in given
        if name not in known and "__" not in name
        if (close := difflib.get_close_matches(name, known, n=1, cutoff=0.8))
    ]


def _word(mistake: ErrorDetails) -> str:
    key = ".".join(map(str, mistake["loc"]))
    variable = f"UPKEEP_{key.partition('.')[0].upper()}"
    if variable in environment():
        key = variable
    match mistake["type"]:
        case "extra_forbidden":
            problem = f"unknown key; {suggestion(key, Settings.model_fields)}"
        case "missing":
            problem = "is required; add it"
        case _:
            problem = mistake["msg"].removeprefix("Value error, ")
    return f"{key}: {problem}" if key else problem
