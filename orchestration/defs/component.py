"""Upkeep as a component, for a `defs.yaml` in another project."""

from typing import Any

import dagster as dg
from pydantic import Field

from orchestration.defs import assemble
from orchestration.errors import UsageError
from orchestration.settings import load_settings

# The command and the console act on these too, and read them from the files alone.
_SHARED = (
    *("database_url", "database", "home", "files_url", "pseudonym_keys", "live", "jobs"),
    *("tables", "rules", "map", "retention", "privacy", "console"),
)


class UpkeepComponent(dg.Component, dg.Model, dg.Resolvable):
    """Retries, dead letters and data retention for a PostgreSQL application."""

    settings: dict[str, Any] = Field(
        default_factory=dict,
        description="Keys of upkeep.toml that only jobs need, such as timezone or dispatch.",
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        settings, from_files = load_settings(**self.settings), load_settings()
        if differing := [n for n in _SHARED if getattr(settings, n) != getattr(from_files, n)]:
            raise UsageError(
                "The component's settings differ from those that the command and the console "
                f"read, in: {', '.join(differing)}. Move those keys to upkeep.toml or to .env"
            )
        return assemble(settings)
