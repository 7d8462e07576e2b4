"""Running a retention rule."""

from collections.abc import Callable
from datetime import datetime

from orchestration.core.session import Operations
from orchestration.retention.erasure import complete_waiting
from orchestration.retention.rules import all_rules
from orchestration.retention.runner import Report, run_rule


class Rules(Operations):
    def run(
        self,
        job: str,
        *,
        until: datetime | None = None,
        limit: int | None = None,
        dry_run: bool = False,
        progress: Callable[[Report], None] = lambda _: None,
    ) -> Report:
        """Take the rows that had fallen due by `until`, or by now if that is earlier."""
        session = self._session
        arguments = (
            session.database,
            session.settings,
            all_rules(session.settings)[job],
            session.actor,
        )
        if dry_run:
            session.require_migrated()
            return run_rule(*arguments, until=until, limit=limit, dry_run=True, progress=progress)
        with session.changing() as database:
            report = run_rule(*arguments, until=until, limit=limit, progress=progress)
            if job == "pseudonymize_leads":
                # A hold that ends by itself has no command to finish the erasures behind it.
                erasures = complete_waiting(database, session.settings, session.actor)
                report.erased = len(erasures.erased)
                report.refusals |= erasures.refused
        return report
