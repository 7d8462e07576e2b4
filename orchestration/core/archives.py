"""The archives that deleting rules write."""

from datetime import date

from orchestration.archives.files import ArchiveFile, ArchiveFolder
from orchestration.archives.restoring import RestoreReport, in_restoring_order, restore_file
from orchestration.core.mapped import privacy_scope
from orchestration.core.session import Operations
from orchestration.errors import NotFoundError
from orchestration.privacy import archived
from orchestration.privacy.obligations_file import require_database_knows_all
from orchestration.settings.values import suggestion


class Archives(Operations):
    def files(
        self, job: str, first: date | None = None, last: date | None = None
    ) -> list[ArchiveFile]:
        """Those that were written on these days, oldest first."""
        first, last, day_of = first or date.min, last or date.max, self._session.settings.day_of
        return [f for f in self._folder(job).files() if first <= day_of(f.written_at) <= last]

    def restore(
        self, job: str, first: date | None = None, last: date | None = None
    ) -> RestoreReport:
        """Put back the rows that are missing. Whoever has been erased since stays erased."""
        session, folder, report = self._session, self._folder(job), RestoreReport()
        with session.changing() as database:
            with session.reading() as tx:
                require_database_knows_all(tx, session.settings)
            archived.apply_all_erasures(privacy_scope(session))
            for file in in_restoring_order(self.files(job, first, last)):
                with database.transaction(lock_timeout="0") as tx:
                    tx.lock(archived.LOCK)
                    restore_file(tx, session.actor, folder, file, report)
        return report

    def _folder(self, job: str) -> ArchiveFolder:
        folders = {folder.job: folder for folder in privacy_scope(self._session).archives}
        if job not in folders:
            hint = suggestion(job, folders) if folders else "give a rule `archive`"
            raise NotFoundError(f"no rule {job} has an archive; {hint}")
        return folders[job]
