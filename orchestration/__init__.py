"""Upkeep's public Python API: `Settings` and `build_definitions`. All else may change."""

from typing import TYPE_CHECKING

from orchestration.settings import Settings

if TYPE_CHECKING:
    from dagster import Definitions

__all__ = ["Settings", "build_definitions"]


def build_definitions(settings: Settings) -> "Definitions":
    """Return Upkeep's jobs, assets, checks, schedules and sensors for these settings."""
    # Importing Dagster takes a second, which `upkeep status` and the API need not pay.
    from orchestration.defs import assemble

    return assemble(settings)
