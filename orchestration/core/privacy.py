"""Requests about a person, and the data map that they follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from orchestration.audit.masking import MASKED
from orchestration.core.free_text import WITHHELD, may_read_free_text
from orchestration.core.mapped import parse_identifier, privacy_scope
from orchestration.core.obligations import exported_afterwards
from orchestration.core.session import Operations
from orchestration.data_map.archives.folders import archive_folders
from orchestration.data_map.archives.record import PATIENT, Archives
from orchestration.data_map.data_map import DataMap
from orchestration.onboarding.draft.drafting import draft_map
from orchestration.onboarding.draft.sections import MapDraft
from orchestration.onboarding.draft.survey import Survey
from orchestration.presets import map_entries
from orchestration.presets.overview import TableOverview, overview
from orchestration.privacy import access, erasure, obligations, obligations_file, receipts
from orchestration.privacy.archived import archived_rows_with_masked_key
from orchestration.privacy.erasure import ErasureReport, Progress
from orchestration.privacy.obligations import Obligations
from orchestration.privacy.people import Match, look_up, rows_with_masked_key
from orchestration.privacy.receipts import Line, Request


class Privacy(Operations):
    def look_up(self, identifier: str, *, kind: str = "email") -> list[Match]:
        """The rows that have this identifier or its pseudonym, or the key behind this mask."""
        session, settings = self._session, self._session.settings
        with session.reading() as tx:
            data_map = DataMap.load(tx, map_entries(settings))
            if MASKED.fullmatch(masked := identifier.strip()):
                tx.configure(**PATIENT)
                archives = Archives(tx, data_map, archive_folders(settings))
                live = rows_with_masked_key(tx, settings, data_map, masked)
                return live or archived_rows_with_masked_key(archives, settings, masked)
            return look_up(tx, settings, data_map, parse_identifier(session, identifier, kind))

    def candidates(self, identifier: str, *, kind: str = "email") -> list[Line]:
        """The rows to choose from with `only`. Empty if the identifier is one person's."""
        wanted = parse_identifier(self._session, identifier, kind)
        return access.find_candidates(privacy_scope(self._session), wanted)

    def access(
        self,
        identifier: str,
        *,
        kind: str = "email",
        save: Callable[[bytes], None] = lambda _: None,
        undecided: access.Undecided = "ask",
        only: Sequence[str] = (),
        progress: Progress | None = None,
    ) -> tuple[Request, bytes]:
        """Register an access request, and return it with the ZIP file that answers it.

        `save` gets the file first. If that fails, no request is on record as answered.
        """
        wanted = parse_identifier(self._session, identifier, kind)
        with self._session.changing():
            return access.hand_over(
                privacy_scope(self._session), wanted, save, undecided, only, progress
            )

    def erase(
        self,
        identifier: str,
        *,
        kind: str = "email",
        preview: bool = False,
        only: Sequence[str] = (),
        progress: Progress | None = None,
    ) -> ErasureReport:
        """Register an erasure request, and carry it out. This cannot be undone.

        `only` chooses among several people: each row as `TABLE:KEY`, or else `all` or `none`.
        """
        if not preview:
            self._session.require_erasing_alone()
        scope, wanted = (
            privacy_scope(self._session),
            parse_identifier(self._session, identifier, kind),
        )
        with (
            exported_afterwards(self._session, unless=preview),
            self._session.changing(unless=preview),
        ):
            return erasure.erase(scope, wanted, progress or Progress(), preview=preview, only=only)

    def data_map(self) -> list[TableOverview]:
        with self._session.reading() as tx:
            return overview(tx, self._session.settings)

    def discover(
        self, answers: Mapping[str, str] | None = None, *, take_proposals: bool = False
    ) -> MapDraft:
        """Guess where further personal data is. It reads a sample, and returns no value of it.

        `answers` are to an earlier draft's questions, by their `place`.
        """
        settings = self._session.settings
        with self._session.database.transaction(read_only=True) as tx:
            survey = Survey(tx, settings, map_entries(settings))
            return draft_map(survey, answers or {}, take_proposals=take_proposals)

    def export_obligations(self) -> Obligations:
        with self._session.reading() as tx:
            return obligations.export_obligations(tx)

    def store_obligations(self) -> Obligations:
        """Write them to their usual file. Each change does that by itself."""
        with self._session.changing() as database, database.transaction() as tx:
            return obligations_file.store_obligations(tx, self._session.settings)

    def apply_obligations(self, given: Obligations | None = None) -> tuple[int, ErasureReport]:
        """After a restore: the number of holds put right, and the erasures carried out again.

        Without `given`, it takes those in the usual file.
        """
        scope = privacy_scope(self._session)
        given = given or obligations_file.stored_obligations(scope.settings)
        with exported_afterwards(self._session), self._session.changing() as database:
            with database.transaction(lock_timeout="0") as tx:
                restored = obligations.register_obligations(tx, scope, given)
            with database.transaction() as tx:
                obligations_file.update_file(tx, scope.settings, may_be_missing=True)
                left_alone = obligations.rows_of_finished(tx, scope, given)
            return restored, replace(erasure.complete_waiting(scope), left_alone=left_alone)


class Requests(Operations):
    def find(
        self, *, state: str | None = None, limit: int | None = None, offset: int = 0
    ) -> list[Request]:
        """Newest first. The state `unfinished` stands for all but `done`."""
        with self._session.reading() as tx:
            found = receipts.list_requests(tx, state=state, limit=limit, offset=offset)
        return [self._without_others_reasons(request) for request in found]

    def get(self, reference: str) -> Request:
        with self._session.reading() as tx:
            request = receipts.find_request(tx, reference)
        hidden = self._without_others_reasons(request)
        may_read = hidden != request and may_read_free_text(self._session, "requests.get")
        return request if may_read else hidden

    def accept(self, reference: str, reason: str) -> Request:
        """Take responsibility for the copies that remain, or for the delay that a hold causes."""
        session = self._session
        with session.changing() as database, database.transaction() as tx:
            return receipts.accept(tx, session.actor, session.settings, reference, reason)

    def retry(self, progress: Progress | None = None) -> ErasureReport:
        """Take up every unfinished erasure again."""
        with exported_afterwards(self._session), self._session.changing():
            return erasure.complete_waiting(privacy_scope(self._session), progress)

    def erase_undecided(
        self, reference: str, table: str, *keys: str, progress: Progress | None = None
    ) -> ErasureReport:
        """Erase rows that a receipt lists as undecided, and that you know to be old."""
        scope = privacy_scope(self._session)
        with exported_afterwards(self._session), self._session.changing():
            return erasure.erase_undecided(scope, reference, table, keys, progress or Progress())

    def without_run(self, limit: int = 100) -> list[Request]:
        """Those that Dagster's run history does not show yet."""
        with self._session.reading() as tx:
            return receipts.without_run(tx, limit)

    def note_run(self, requests: list[Request]) -> None:
        with self._session.database.transaction() as tx:
            receipts.note_run(tx, requests, self._session.actor.run_id)

    def _without_others_reasons(self, request: Request) -> Request:
        hidden, login = request.model_copy(deep=True), self._session.actor.login
        for acceptance in hidden.receipt.accepted:
            if login and acceptance.by != login.name:
                acceptance.reason = WITHHELD
        return hidden
