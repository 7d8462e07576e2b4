"""Reading and verifying the audit trail, and the reports that are made from it."""

import re
from collections.abc import Iterable
from dataclasses import fields
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from orchestration.audit import chain, records, trail
from orchestration.audit.records import Record
from orchestration.audit.trail import NO_LIMIT, Excerpt, TrailFilter
from orchestration.audit.verification import Verdict, remember, verify
from orchestration.common.errors import NotFoundError, UsageError
from orchestration.common.local_files import write_file
from orchestration.core.arguments import Count, KeyText
from orchestration.core.operations import Operations, needs
from orchestration.core.shared.evidence import gather_evidence
from orchestration.core.shared.free_text import without_reason_for_pause
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.file_store import own_files
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Transaction
from orchestration.health.reports.files import report_files
from orchestration.presets import map_entries
from orchestration.settings.values import suggestion

if TYPE_CHECKING:
    from pandas import DataFrame

_REPORT = re.compile(r"reports/compliance-(\d{4}-\d\d-\d\d)\.html")


class Audit(Operations):
    @needs("viewer")
    def find(
        self,
        table: str | None = None,
        key: KeyText | None = None,
        *,
        run_id: str | None = None,
        day: date | None = None,
        limit: Count = 1000,
    ) -> list[Record]:
        """The records that match all that is given, oldest first. A run's id may be shortened."""
        if not (table or run_id or day):
            raise UsageError("name a table, perhaps with a key, or a run, or a day")
        self._session.sealed_head()
        with self._session.reading() as tx:
            run_id = run_id and _whole_run_id(tx, run_id)
        found = self.search(TrailFilter(table, key, run_id=run_id, day=day), limit)
        if table and not found:
            self._require_known(table)
        return list(found)

    def frame(self, first: date, last: date | None = None) -> "DataFrame":
        """All records of these days, oldest first, with one row for each record."""
        import pandas as pd

        settings, names = self._session.settings, [each.name for each in fields(Record)]
        if last and first > last:
            raise UsageError("the period ends before it begins")
        today = settings.today()
        wanted = TrailFilter(day=max(first, date(1970, 1, 1)), last_day=min(last or today, today))
        self._session.sealed_head()
        records = pd.DataFrame(map(vars, self.search(wanted, NO_LIMIT)), columns=names)
        return records.assign(at=pd.to_datetime(records["at"], utc=True))

    @needs("viewer")
    def search(
        self,
        wanted: TrailFilter,
        limit: Count,
        *,
        newest_first: bool = False,
        most_keys: int = NO_LIMIT,
    ) -> list[Excerpt]:
        session = self._session
        with session.reading() as tx:
            found = trail.find_records(
                tx, session.settings, wanted, limit, newest_first=newest_first, most_keys=most_keys
            )
        return [without_reason_for_pause(session, each) for each in found]

    @needs("viewer")
    def get(self, record_id: int, page: int = 1) -> Excerpt:
        """One record, with a page of its keys."""
        with self._session.reading() as tx:
            return without_reason_for_pause(self._session, trail.get_record(tx, record_id, page))

    @needs("viewer")
    def choices(self) -> trail.Choices:
        with self._session.reading() as tx:
            return trail.choices(tx)

    @needs("privacy_officer")
    def rows_of_person(self, identifier: str, *, kind: str = "email") -> list[trail.NamedRow]:
        """The rows that have this identifier today, as the trail names them."""
        from orchestration.core.privacy import Privacy  # slow to import

        settings = self._session.settings
        matches = Privacy(self._session).look_up(identifier, kind=kind)
        with self._session.reading() as tx:
            entries = DataMap.load(tx, map_entries(settings)).entries
            masks = {m.table: mask_of(tx, settings, entries[m.table].table) for m in matches}
        return [trail.NamedRow(each.table, masks[each.table].shown(each.key)) for each in matches]

    @needs("viewer")
    def verify(self, heads: Iterable[str] = (), *, accept_loss: str | None = None) -> Verdict:
        """Recompute the chain, and compare it with these heads and those that runs have noted.

        `accept_loss` is the reason, such as a restore, for which heads are put on record as lost.
        """
        session = self._session
        if accept_loss:
            session.refuse_login("audit.accept_loss")
        anchors = [*map(chain.ChainLink.parse, heads), *session.noted_heads()]
        session.sealed_head()
        verdict = verify(session.database, anchors)
        if accept_loss and verdict.lost_anchors:
            with session.changing() as database:
                chain.acknowledge_loss(database, session.actor, verdict.lost_anchors, accept_loss)
            verdict = verify(session.database, anchors)
        with session.database.transaction() as tx:
            remember(tx, verdict)
        return verdict

    @needs("viewer")
    def report(self, first: date, last: date | None = None) -> dict[str, bytes]:
        """The report for these days, by file name: one HTML page, and then three CSV files."""
        settings = self._session.settings
        evidence = gather_evidence(self._session, first, min(last or date.max, settings.today()))
        return report_files(evidence, settings)

    def export(self, first: date, last: date | None, folder: Path) -> list[Path]:
        """Write that report into a folder."""
        files = {folder / name: content for name, content in self.report(first, last).items()}
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
        for path, content in files.items():
            write_file(path, content, mode=0o644)
        return list(files)

    @needs("viewer")
    def written_reports(self) -> list[date]:
        """The days whose reports are kept, newest first."""
        found = map(_REPORT.fullmatch, own_files(self._session.settings).names("reports"))
        return sorted((date.fromisoformat(match[1]) for match in found if match), reverse=True)

    @needs("viewer")
    def written_report(self, day: date) -> bytes:
        """The page as it was written."""
        store, name = own_files(self._session.settings), f"reports/compliance-{day}.html"
        if not store.exists(name):
            raise NotFoundError(f"no report is kept for {day}; report_compliance writes it")
        return store.read(name)

    def _require_known(self, table: str) -> None:
        known = {entry.label for entry in map_entries(self._session.settings)}
        with self._session.reading() as tx:
            known.update(records.recorded_tables(tx))
        if table not in known:
            raise NotFoundError(f"Upkeep knows no table {table}; {suggestion(table, known)}")


def _whole_run_id(tx: Transaction, start: str) -> str:
    match records.run_ids_beginning(tx, start.strip().lower()):
        case [run_id]:
            return run_id
        case []:
            raise NotFoundError(f"no run with the id {start} is on record; dry runs leave none")
    raise UsageError(f"several runs' ids begin with {start}; give more of it")
