"""Loads the settings, and words each mistake as the key and its likely fix."""

import difflib
import json
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import SettingsError

from orchestration.errors import UsageError
from orchestration.settings.files import environment
from orchestration.settings.root import Settings
from orchestration.settings.values import suggestion

# What `upkeep dev` chose, so that commands in another terminal use the same token and demo.
DEV_FILE = "dev.json"


def load_settings(**given: Any) -> Settings:
    """What is `given` wins over the environment and the files."""
    mistakes = _misspelt_variables()
    try:
        settings = _with_dev_defaults(given)
    except ValidationError as error:
        mistakes += map(_word, error.errors())
    except SettingsError as error:
        mistakes.append(str(error))
    if mistakes:
        raise UsageError("\n  ".join(["The settings are not valid:", *dict.fromkeys(mistakes)]))
    return settings


def _with_dev_defaults(given: dict[str, Any]) -> Settings:
    settings = Settings(**given)
    file = settings.home / DEV_FILE
    if settings.database_url or not file.exists():
        return settings
    taken = set(settings.model_fields_set)
    if settings.temporal_address:
        taken.add("order_restart_url")
    defaults = json.loads(file.read_text())
    return Settings(
        **{name: value for name, value in defaults.items() if name not in taken} | given
    )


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
