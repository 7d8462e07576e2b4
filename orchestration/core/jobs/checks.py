"""Running the checks."""

from collections.abc import Sequence

from orchestration.audit.checks import Check, Finding
from orchestration.core.operations import Operations
from orchestration.delivery.messages.direct import call_heartbeat
from orchestration.health.checks import evaluate_checks, run_checks


class Checking(Operations):
    def run(
        self, checks: Sequence[Check], *, dry_run: bool = False
    ) -> tuple[dict[Check, Finding], dict[str, str]]:
        """The findings, and by name why other checks had nothing to look at.

        A dry run puts nothing on record, and sends no alert.
        """
        session = self._session
        if dry_run:
            return evaluate_checks(session.database, session.settings, checks, session.noted_heads)
        with session.changing() as database:
            return run_checks(
                database, session.settings, session.actor, checks, session.noted_heads
            )

    def call_heartbeat(self) -> None:
        call_heartbeat(self._session.settings)
