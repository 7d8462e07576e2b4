"""Upkeep as a component, for a `defs.yaml` in another project."""

from typing import Any

import dagster as dg
from pydantic import Field

from orchestration.common.errors import UsageError
from orchestration.defs import assemble
from orchestration.settings import load_settings

# The command and the console act on these too, and read them from the files alone.
_SHARED = (
    *("database_url", "database", "home", "files_url", "pseudonym_keys", "live", "jobs"),
    *("tables", "rules", "map", "retention", "privacy", "recipients", "console"),
)


class AssetAttributes(dg.Model):
    key: str | None = Field(None, description="Its key in your lineage, such as crm/leads.")
    group: str | None = None
    owners: list[str] | None = None
    deps: list[str] | None = Field(None, description="Keys of further assets above it.")
    defined_elsewhere: bool | None = Field(
        None, description="For a table: your project has an asset with this key already."
    )


class UpkeepComponent(dg.Component, dg.Model, dg.Resolvable):
    """Retries, dead letters and data retention for a PostgreSQL application."""

    timezone: str | None = Field(None, description="Of schedules and partitions.")
    group: str | None = Field(None, description="For all of Upkeep's assets.")
    owners: list[str] | None = Field(None, description="Addresses, or team:NAME, for all of them.")
    assets: dict[str, AssetAttributes] | None = Field(
        None, description="By Upkeep's own key, such as upkeep/leads."
    )
    live_in_branches: bool | None = Field(
        None, description="Whether jobs may be live in a branch deployment."
    )
    settings: dict[str, Any] = Field(
        default_factory=dict,
        description="Further keys of upkeep.toml that only jobs need, such as dispatch.",
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        given = self.settings | self.model_dump(include={"timezone"}, exclude_none=True)
        of_dagster = self.model_dump(exclude={"timezone", "settings"}, exclude_none=True)
        given["dagster"] = given.get("dagster", {}) | of_dagster
        settings, from_files = load_settings(**given), load_settings()
        if differing := [n for n in _SHARED if getattr(settings, n) != getattr(from_files, n)]:
            raise UsageError(
                "The component's settings differ from those that the command and the console "
                f"read, in: {', '.join(differing)}. Move those keys to upkeep.toml or to .env"
            )
        return assemble(settings)
