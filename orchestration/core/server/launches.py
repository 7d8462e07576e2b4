"""What the console needs to pass a launch on to Dagster under the person's name."""

from collections.abc import Sequence

from orchestration.core.operations import Operations, needs
from orchestration.health.history.runs import record_launch


class Launches(Operations):
    @needs("operator")
    def graphql_url(self) -> str:
        """The address of the Dagster web server that may launch runs."""
        return f"{self._session.settings.dagster.url}/graphql"

    @needs("operator")
    def record(self, ids: Sequence[str]) -> None:
        """The actor has launched these runs or backfills in Dagster."""
        with self._session.writing() as tx:
            record_launch(tx, self._session.actor, ids)
