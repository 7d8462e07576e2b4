"""What is kept of each run, and for how long."""

from collections.abc import Mapping

from orchestration.audit.chain import Link
from orchestration.core.session import Operations
from orchestration.history.pruning import prune_tables
from orchestration.history.runs import record_run, report_failure


class Runs(Operations):
    def record(
        self, counts: Mapping[str, int], in_force: Mapping[str, object], *, succeeded: bool
    ) -> None:
        session = self._session
        with session.changing() as database, database.transaction() as tx:
            record_run(tx, session.settings, session.actor, counts, in_force, succeeded=succeeded)

    def report_failure(self, reason: str) -> None:
        report_failure(self._session.database, self._session.settings, self._session.actor, reason)

    def audit_head(self) -> Link:
        return self._session.sealed_head()

    def prune(self) -> dict[str, int]:
        """Delete what has outlived its period in `[history]`, and count it by table."""
        with self._session.changing() as database:
            return prune_tables(database, self._session.settings, self._session.actor)
