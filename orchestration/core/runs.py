"""Starting runs, what is kept of each, and for how long."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from orchestration.audit.chain import Link
from orchestration.common.roles import Login
from orchestration.core.launching import launch_unless_under_way
from orchestration.core.reports import prune_reports
from orchestration.core.session import Operations
from orchestration.delivery.webhooks.backlog import live_sweeps
from orchestration.health.history.pruning import prune_tables
from orchestration.health.history.runs import last_successes, launcher_of, record_launch, record_run
from orchestration.presets.leads import prune_warnings
from orchestration.privacy.readiness import note_for_run


class Runs(Operations):
    def launch_sweep(self) -> str:
        """The id of a new run of `retry_dispatches`, or of the one that is starting or at work."""
        with self._session.database.transaction(lock_timeout="30s") as tx:
            tx.lock("launch-sweep")
            return launch_unless_under_way(
                self._session.settings,
                "retry_dispatches",
                {"sweep_dispatches": {"config": {"operator": self._session.actor.operator or ""}}},
                at_work={sweep.run_id: sweep.taking_work for sweep in live_sweeps(tx)},
            )

    def graphql_url(self) -> str:
        """Of the web server that can launch."""
        return f"{self._session.settings.dagster.url}/graphql"

    def record_launch(self, ids: Sequence[str]) -> None:
        """The actor has launched these runs or backfills in Dagster."""
        with self._session.changing() as database, database.transaction() as tx:
            record_launch(tx, self._session.actor, ids)

    def launcher_of(self, launch_id: str) -> Login | None:
        """Who had signed in to launch this run or backfill."""
        with self._session.reading() as tx:
            return launcher_of(tx, launch_id)

    def record(
        self,
        counts: Mapping[str, int],
        in_force: Mapping[str, object],
        *,
        succeeded: bool,
        caught_up: bool = True,
    ) -> None:
        settings, actor = self._session.settings, self._session.actor
        in_force = {**in_force, **note_for_run(settings)}
        with self._session.changing() as database, database.transaction() as tx:
            record_run(
                tx, settings, actor, counts, in_force, succeeded=succeeded, caught_up=caught_up
            )

    def last_successes(self) -> dict[str, datetime]:
        with self._session.reading() as tx:
            return last_successes(tx)

    def audit_head(self) -> Link:
        return self._session.sealed_head()

    def prune(self) -> dict[str, int]:
        """Delete what has outlived its period in `[history]`, and count it by table."""
        with self._session.changing() as database:
            pruned = prune_tables(database, self._session.settings, self._session.actor)
            with database.transaction() as tx:
                pruned["lead_warnings"] = prune_warnings(tx, self._session.settings)
        return pruned | {"report_files": prune_reports(self._session)}
