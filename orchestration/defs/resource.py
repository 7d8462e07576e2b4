"""The core, as a Dagster resource."""

import dagster as dg

from orchestration.audit import Actor
from orchestration.core import Upkeep
from orchestration.settings import Settings


class UpkeepResource(dg.ConfigurableResource[None]):
    """Opens Upkeep's operations on the application's database."""

    # Dagster stores and shows a resource's config, but not a dependency. These hold secrets.
    settings: dg.ResourceDependency[Settings]

    def open(self, actor: str | Actor, instance: dg.DagsterInstance | None = None) -> Upkeep:
        """For use in `with`. The audit trail names `actor` for each change."""
        return Upkeep(self.settings, actor=actor, dagster=instance)
