"""Asking whether all is well."""

from collections.abc import Sequence

from orchestration.audit.checks import Check, Finding
from orchestration.core.daemon import look_at_dagster
from orchestration.core.session import Operations
from orchestration.database.problems import refuse_on_errors
from orchestration.delivery.messages.direct import call_heartbeat
from orchestration.health.checks import evaluate_checks, run_checks
from orchestration.health.doctor import Note, daemon_note, examine
from orchestration.health.known_tables import lost_tables, remember_tables
from orchestration.health.metrics import render_metrics
from orchestration.health.stalls import Stall
from orchestration.local.running import other_jobs_in_force


class Health(Operations):
    def doctor(self) -> list[Note]:
        """Each problem with its fix, and what a first run would do. It changes nothing."""
        settings = self._session.settings
        notes = examine(self._session.database, settings)
        if not any(note.area == "database" and note.level == "error" for note in notes):
            notes = self._with_lost_tables(notes)
        if difference := other_jobs_in_force(settings):
            notes.append(Note("daemon", "warning", difference, "restart it"))
        daemon, stalls = look_at_dagster(self._session)
        stalled = (Note("daemon", "warning", str(each)) for each in stalls if each.kind != "daemon")
        return [*notes, daemon_note(daemon, settings), *stalled]

    def require_tables(self, job: str, *, dry_run: bool = False) -> None:
        """Refuse if a table of the job has gone. Otherwise note the tables that are there."""
        self._session.require_migrated()
        with self._session.database.transaction() as tx:
            refuse_on_errors(lost_tables(tx, self._session.settings, job))
            if not dry_run:
                remember_tables(tx, self._session.settings)

    def stalls(self) -> list[Stall]:
        """What keeps Dagster from getting work done."""
        return look_at_dagster(self._session)[1]

    def check(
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

    def metrics(self) -> bytes:
        stalls = self.stalls()
        with self._session.reading() as tx:
            return render_metrics(tx, self._session.settings, stalls)

    def ping(self) -> None:
        with self._session.database.transaction(read_only=True):
            pass

    def _with_lost_tables(self, notes: list[Note]) -> list[Note]:
        settings = self._session.settings
        with self._session.reading() as tx:
            lost = [
                Note(job, "error", problem.text, problem.fix)
                for job in settings.job_names
                for problem in lost_tables(tx, settings, job)
            ]
        jobs = {note.area for note in lost}
        return [*lost, *(note for note in notes if note.area not in jobs)]
