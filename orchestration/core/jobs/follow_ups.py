"""Goes on with requests whose files, recipients or receipts are still to be seen to."""

from uuid import UUID

from orchestration.core.operations import Operations
from orchestration.core.shared.mapped import privacy_scope
from orchestration.data_map.files.removing import due_owners
from orchestration.database import Transaction
from orchestration.delivery.messages import delivery
from orchestration.privacy import register, settling
from orchestration.privacy.register import Request


class FollowUps(Operations):
    def has_work(self) -> bool:
        """Whether `run` has something to do, or the run history lacks a receipt."""
        with self._session.reading() as tx:
            return bool(register.without_run(tx, 1) or self._due_files(tx) or self._must_tell(tx))

    def run(self) -> int:
        """Try the files and the recipients that are due again. Return how many kinds were."""
        session, scope = self._session, privacy_scope(self._session)
        with session.reading() as tx:
            owners, must_tell = self._due_files(tx), self._must_tell(tx)
        with session.changing() as database:
            for owner in owners:
                settling.remove_files(scope, owner)
            if must_tell:
                delivery.tell_recipients(database, session.settings, session.actor)
            settling.settle_all(scope)
        return len(owners) + must_tell

    def without_run(self, limit: int = 100) -> list[Request]:
        """The requests that Dagster's run history does not show yet."""
        with self._session.reading() as tx:
            return register.without_run(tx, limit)

    def note_run(self, requests: list[Request]) -> None:
        with self._session.database.transaction() as tx:
            register.note_run(tx, requests, self._session.actor.run_id)

    def _due_files(self, tx: Transaction) -> list[UUID | None]:
        """An erasure that is under way has yet to go through the archives, which may name them."""
        busy = {each.id for each in register.list_requests(tx, state="open")}
        return [owner for owner in due_owners(tx) if owner not in busy]

    def _must_tell(self, tx: Transaction) -> bool:
        settings = self._session.settings
        has_own_job = settings.is_live(delivery.JOB) and settings.job(delivery.JOB).enabled
        return not has_own_job and delivery.recipients_are_due(tx, settings)
