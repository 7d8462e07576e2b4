"""Requests about a person, and the data map that they follow."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

from orchestration.audit.masking import MASKED
from orchestration.core.arguments import WritableFile
from orchestration.core.operations import Operations, needs
from orchestration.core.shared.erasing import carried_out
from orchestration.core.shared.mapped import parse_identifier, privacy_scope
from orchestration.core.shared.obligations import exported_afterwards
from orchestration.data_map.archives.folders import archive_folders
from orchestration.data_map.archives.record import PATIENT, ArchiveRecord
from orchestration.data_map.data_map import DataMap
from orchestration.onboarding.draft.drafting import draft_map
from orchestration.onboarding.draft.sections import MapDraft
from orchestration.onboarding.draft.survey import Survey
from orchestration.presets import map_entries
from orchestration.presets.overview import TableOverview, overview, storage_periods
from orchestration.privacy import access, erasure, obligations, obligations_file
from orchestration.privacy.access import Review
from orchestration.privacy.access_rows import AccessScope, Undecided, find_candidates
from orchestration.privacy.archived import archived_rows_with_masked_key
from orchestration.privacy.obligations import Obligations
from orchestration.privacy.people import Match, look_up, rows_with_masked_key
from orchestration.privacy.progress import ErasureReport, Progress
from orchestration.privacy.receipts import Line
from orchestration.privacy.register import Origin, Request
from orchestration.privacy.reply.letters import Letters
from orchestration.settings.privacy import Language


class Privacy(Operations):
    @needs("privacy_officer", records_view=True)
    def look_up(self, identifier: str, *, kind: str = "email") -> list[Match]:
        """The rows that have this identifier or its pseudonym, or the key behind this mask."""
        session, settings = self._session, self._session.settings
        with session.reading() as tx:
            data_map = DataMap.load(tx, map_entries(settings))
            if MASKED.fullmatch(masked := identifier.strip()):
                tx.configure(**PATIENT)
                archives = ArchiveRecord(tx, data_map, archive_folders(settings))
                live = rows_with_masked_key(tx, settings, data_map, masked)
                return live or archived_rows_with_masked_key(archives, settings, masked)
            return look_up(tx, settings, data_map, parse_identifier(session, identifier, kind))

    @needs("privacy_officer", records_view=True)
    def candidates(self, identifier: str, *, kind: str = "email") -> list[Line]:
        """The rows to choose from with `only`. Empty if the identifier is one person's."""
        wanted = parse_identifier(self._session, identifier, kind)
        return find_candidates(privacy_scope(self._session), wanted)

    @needs("privacy_officer", records_view=True)
    def review(
        self,
        identifier: str,
        *,
        kind: str = "email",
        undecided: Undecided = "ask",
        only: Sequence[str] = (),
    ) -> list[Review]:
        """The first rows of each table that an access file would have. Nothing is registered."""
        selection = AccessScope(parse_identifier(self._session, identifier, kind), only, undecided)
        return access.review(privacy_scope(self._session), selection)

    @needs("privacy_officer")
    def access(self, identifier: str, **options: Any) -> tuple[Request, bytes]:
        """As `write_access`, but it returns the file too, which must then fit into memory."""
        file = io.BytesIO()
        return self.write_access(identifier, file, **options), file.getvalue()

    @needs("privacy_officer")
    def write_access(
        self,
        identifier: str,
        file: WritableFile,
        *,
        kind: str = "email",
        undecided: Undecided = "ask",
        only: Sequence[str] = (),
        withhold: Sequence[str] = (),
        reason: str = "",
        language: Language | None = None,
        preview: bool = False,
        received: date | None = None,
        request: str | None = None,
        progress: Progress | None = None,
    ) -> Request:
        """Write the ZIP file that answers an access request, and then register the answer.

        `withhold` names rows as `TABLE:KEY`. A `preview` is a draft that shows those names.
        """
        session, settings = self._session, self._session.settings
        selection = AccessScope(
            parse_identifier(session, identifier, kind), only, undecided, withhold
        )
        letters = Letters(settings, storage_periods(settings), language)
        order = access.AccessOrder(letters, Origin(received, request), reason, is_draft=preview)
        if preview:
            session.record_view("privacy.write_access")
        with exported_afterwards(session, dry_run=preview), session.changing():
            return access.hand_over(
                privacy_scope(session), selection, order, file, progress or Progress()
            )

    @needs("privacy_officer", records_view=True)
    def erase(
        self,
        identifier: str,
        *,
        kind: str = "email",
        preview: bool = False,
        only: Sequence[str] = (),
        received: date | None = None,
        request: str | None = None,
        progress: Progress | None = None,
    ) -> ErasureReport:
        """Register an erasure request, and carry it out. This cannot be undone.

        `only` chooses among several people: each row as `TABLE:KEY`, or else `all` or `none`.
        `request` is the reference of one that was entered under another identifier.
        """
        session = self._session
        if not preview:
            session.require_erasing_alone()
        work = partial(
            erasure.erase,
            identifier=parse_identifier(session, identifier, kind),
            progress=progress or Progress(),
            preview=preview,
            only=only,
            origin=Origin(received, request),
        )
        if not preview:
            return carried_out(session, work)
        session.require_migrated()
        return work(privacy_scope(session))

    @needs("viewer")
    def data_map(self) -> list[TableOverview]:
        with self._session.reading() as tx:
            return overview(tx, self._session.settings)

    @needs("privacy_officer")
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
        with self._session.writing() as tx:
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
        report = carried_out(self._session, erasure.complete_waiting)
        return restored, replace(report, left_alone=left_alone)
