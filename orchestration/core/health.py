"""Asking whether all is well."""

from datetime import timedelta

from orchestration.core.arguments import Count
from orchestration.core.operations import Operations, needs
from orchestration.core.shared.daemon import look_at_dagster
from orchestration.health import overview
from orchestration.health.doctor import Note, daemon_note, examine
from orchestration.health.known_tables import lost_tables
from orchestration.health.metrics import render_metrics
from orchestration.health.stalls import Stall
from orchestration.local.running import other_jobs_in_force
from orchestration.outbox.alerts import UnsentAlert, unsent_alerts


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

    @needs("viewer")
    def stalls(self) -> list[Stall]:
        """What keeps Dagster from getting work done."""
        return look_at_dagster(self._session)[1]

    @needs("viewer")
    def duties(self) -> list[overview.DutyState]:
        with self._session.reading() as tx:
            return overview.duties(tx, self._session.settings)

    @needs("viewer")
    def checks(self) -> list[overview.CheckState]:
        with self._session.reading() as tx:
            return overview.check_states(tx, self._session.settings)

    @needs("viewer")
    def failing_targets(self) -> list[overview.FailingTarget]:
        """The targets that fail each time, with too few rows to be paused."""
        with self._session.reading() as tx:
            return overview.failing_targets(tx)

    @needs("viewer")
    def unsent_alerts(
        self, limit: Count, offset: Count = 0, within: timedelta | None = None
    ) -> list[UnsentAlert]:
        """The alerts that had no channel, newest first."""
        with self._session.reading() as tx:
            return unsent_alerts(tx, self._session.settings, limit, offset, within)

    @needs("viewer")
    def activity(self) -> overview.Activity:
        """The rows that were changed on each of the last 14 days."""
        with self._session.reading() as tx:
            return overview.activity(tx, self._session.settings, days=14)

    @needs("viewer")
    def metrics(self) -> bytes:
        stalls = self.stalls()
        with self._session.reading() as tx:
            return render_metrics(tx, self._session.settings, stalls)

    @needs("viewer")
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
