"""Asking whether all is well."""

from collections.abc import Sequence

from orchestration.core.session import Operations
from orchestration.health.checks import Check, Finding, run_checks
from orchestration.health.doctor import Note, examine
from orchestration.health.metrics import render_metrics


class Health(Operations):
    def doctor(self) -> list[Note]:
        """Each problem with its fix, and what a first run would do. It changes nothing."""
        return examine(self._session.database, self._session.settings)

    def check(self, checks: Sequence[Check]) -> tuple[dict[Check, Finding], dict[str, str]]:
        """The findings, and by name why other checks had nothing to look at."""
        session = self._session
        with session.changing() as database:
            return run_checks(
                database, session.settings, session.actor, checks, session.noted_heads
            )

    def metrics(self) -> bytes:
        with self._session.reading() as tx:
            return render_metrics(tx, self._session.settings)

    def ping(self) -> None:
        with self._session.database.transaction(read_only=True):
            pass
