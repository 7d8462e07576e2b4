"""Where settings come from, in the order in which they count."""

import json
from pathlib import Path
from typing import Any

from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
)

from orchestration.settings.files import environment, read_settings_file

DEFAULT_HOME = Path(".upkeep")
# What `upkeep dev` chose, so that commands in another terminal use the same token and demo.
DEV_FILE = "dev.json"


def sources_below_arguments(settings: type[BaseSettings]) -> list[PydanticBaseSettingsSource]:
    variables = EnvSettingsSource(settings)
    variables.env_vars = {name.lower(): value for name, value in environment().items() if value}
    return [
        variables,
        InitSettingsSource(settings, read_settings_file()),
        _DevChoices(settings, {}),
    ]


class _DevChoices(InitSettingsSource):
    """The values hold for the embedded database alone, and only where nothing else sets the key."""

    def __call__(self) -> dict[str, Any]:
        given = self.current_state
        file = Path(str(given.get("home") or DEFAULT_HOME)).expanduser() / DEV_FILE
        if given.get("database_url") or not file.exists():
            return {}
        taken = {*given, *(["order_restart_url"] if given.get("temporal_address") else [])}
        taken -= {"outbox", "dagster", "console"}  # these merge key by key, unlike the demo's map
        chosen = json.loads(file.read_text())
        return {name: value for name, value in chosen.items() if name not in taken}
