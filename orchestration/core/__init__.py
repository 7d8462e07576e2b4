"""Every operation, once. The command, the API and Dagster's ops parse, call this, and show."""

from orchestration.core.upkeep import Upkeep

__all__ = ["Upkeep"]
