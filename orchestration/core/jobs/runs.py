"""What each run needs and leaves on record, and how long that is kept."""

from collections.abc import Mapping

from orchestration.audit.chain import ChainLink
from orchestration.common.roles import Login
from orchestration.core.jobs.reports import prune_reports
from orchestration.core.operations import Operations
from orchestration.database.problems import refuse_on_errors
from orchestration.health.history.pruning import prune_tables
from orchestration.health.history.runs import launcher_of, record_run
from orchestration.health.known_tables import lost_tables, remember_tables
from orchestration.presets.leads import prune_warnings
from orchestration.privacy.readiness import note_for_run


class Runs(Operations):
    def launcher_of(self, launch_id: str) -> Login | None:
        """Who had signed in to launch this run or backfill."""
        with self._session.reading() as tx:
            return launcher_of(tx, self._session.settings, launch_id)

    def require_tables(self, job: str, *, dry_run: bool = False) -> None:
        """Refuse if a table of the job has gone. Otherwise note the tables that are there."""
        self._session.require_migrated()
        with self._session.database.transaction() as tx:
            refuse_on_errors(lost_tables(tx, self._session.settings, job))
            if not dry_run:
                remember_tables(tx, self._session.settings)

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
        with self._session.writing() as tx:
            record_run(
                tx, settings, actor, counts, in_force, succeeded=succeeded, caught_up=caught_up
            )

    def audit_head(self) -> ChainLink:
        return self._session.sealed_head()

    def prune(self) -> dict[str, int]:
        """Delete what has outlived its period in `[history]`, and count it by table."""
        with self._session.changing() as database:
            pruned = prune_tables(database, self._session.settings, self._session.actor)
            with database.transaction() as tx:
                pruned["lead_warnings"] = prune_warnings(tx, self._session.settings)
        return pruned | {"report_files": prune_reports(self._session)}
