"""Upkeep's public Python API. `docs/python.md` describes it; all other modules may change."""

from typing import TYPE_CHECKING

from orchestration.core import Upkeep
from orchestration.errors import ConflictError, NotFoundError, UpkeepError, UsageError
from orchestration.settings import Settings

if TYPE_CHECKING:
    from dagster import Definitions

__all__ = [
    "ConflictError",
    "NotFoundError",
    "Settings",
    "Upkeep",
    "UpkeepError",
    "UsageError",
    "build_definitions",
]


def build_definitions(settings: Settings) -> "Definitions":
    """Return Upkeep's jobs, assets, checks, schedules and sensors for these settings."""
    # Importing Dagster takes a second, which `upkeep status` and the API need not pay.
    from orchestration.defs import assemble

    return assemble(settings)
