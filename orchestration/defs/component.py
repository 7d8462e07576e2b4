"""Upkeep as a component, for a `defs.yaml` in another project."""

from typing import Any

import dagster as dg
from pydantic import Field

from orchestration.defs import assemble
from orchestration.settings import load_settings


class UpkeepComponent(dg.Component, dg.Model, dg.Resolvable):
    """Retries, dead letters and data retention for a PostgreSQL application."""

    settings: dict[str, Any] = Field(
        default_factory=dict,
        description="Keys of upkeep.toml. They win over that file and over the environment.",
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return assemble(load_settings(**self.settings))
