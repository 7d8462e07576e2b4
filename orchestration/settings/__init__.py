"""`upkeep.toml` and the environment, validated once."""

from orchestration.settings.loading import load_settings
from orchestration.settings.root import Settings

__all__ = ["Settings", "load_settings"]
