"""Upkeep's public Python API. `docs/python.md` describes it; all other modules may change."""

from importlib import import_module
from typing import TYPE_CHECKING

from orchestration.common.errors import ConflictError, NotFoundError, UpkeepError, UsageError

if TYPE_CHECKING:
    from dagster import Definitions

    from orchestration.core import Upkeep
    from orchestration.core.dead_letters import Selection
    from orchestration.defs.component import UpkeepComponent
    from orchestration.defs.resource import UpkeepResource
    from orchestration.delivery.dead_letters.listing import Filter
    from orchestration.settings import Settings

__all__ = [
    "ConflictError",
    "Filter",
    "NotFoundError",
    "Selection",
    "Settings",
    "Upkeep",
    "UpkeepComponent",
    "UpkeepError",
    "UpkeepResource",
    "UsageError",
    "build_definitions",
]

# Importing Dagster takes a second, which `upkeep status` and the API need not pay.
_IMPORTED_ON_USE = {
    "Filter": ".delivery.dead_letters.listing",
    "Selection": ".core.dead_letters",
    "Settings": ".settings",
    "Upkeep": ".core",
    "UpkeepComponent": ".defs.component",
    "UpkeepResource": ".defs.resource",
}


def build_definitions(settings: "Settings") -> "Definitions":
    """Return Upkeep's jobs, assets, checks, schedules and sensors for these settings."""
    from orchestration.defs import assemble

    return assemble(settings)


def __getattr__(name: str) -> object:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_IMPORTED_ON_USE[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
