"""Reading, verifying and exporting the audit trail."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from datetime import date
from itertools import islice
from pathlib import Path

from orchestration.audit import chain, records
from orchestration.audit.masking import spellings
from orchestration.audit.records import Record
from orchestration.audit.verification import Verdict, remember, verify
from orchestration.common.errors import NotFoundError, UsageError
from orchestration.common.local_files import write_file
from orchestration.core.free_text import without_reason_for_pause
from orchestration.core.reports import gather_evidence
from orchestration.core.session import Operations
from orchestration.database import Transaction
from orchestration.database.keys import meant_by
from orchestration.health.reports.files import report_files
from orchestration.presets import map_entries
from orchestration.settings.values import suggestion


class Audit(Operations):
    def find(
        self,
        table: str | None = None,
        key: str | None = None,
        *,
        run_id: str | None = None,
        day: date | None = None,
        limit: int = 1000,
    ) -> list[Record]:
        """The records that match all that is given, oldest first. A run's id may be shortened."""
        if not (table or run_id or day):
            raise UsageError("name a table and a key, or a run, or a day")
        self._session.sealed_head()
        since, until = self._session.settings.day_bounds(day, day) if day else (None, None)
        keys = None if key is None else spellings(self._session.settings, meant_by(key))
        with self._session.reading() as tx:
            run_id = run_id and _whole_run_id(tx, run_id)
            matches = records.find_records(
                tx, table=table, keys=keys, run_id=run_id, since=since, until=until
            )
            with closing(matches):
                found = [without_reason_for_pause(self._session, r) for r in islice(matches, limit)]
            if table and not found:
                self._require_known(tx, table)
        # A batch's other keys are other people's business.
        return [replace(record, keys=[key]) for record in found] if key else found

    def verify(self, heads: Iterable[str] = (), *, accept_loss: str | None = None) -> Verdict:
        """Recompute the chain, and compare it with these heads and those that runs have noted.

        `accept_loss` is the reason, such as a restore, for which heads are put on record as lost.
        """
        session = self._session
        if accept_loss:
            session.require_permission("audit.accept_loss")
        anchors = [*map(chain.Link.parse, heads), *session.noted_heads()]
        session.sealed_head()
        verdict = verify(session.database, anchors)
        if accept_loss and verdict.lost_anchors:
            with session.changing() as database:
                chain.acknowledge_loss(database, session.actor, verdict.lost_anchors, accept_loss)
            verdict = verify(session.database, anchors)
        with session.database.transaction() as tx:
            remember(tx, verdict)
        return verdict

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

    def _require_known(self, tx: Transaction, table: str) -> None:
        known = {
            *(entry.label for entry in map_entries(self._session.settings)),
            *records.recorded_tables(tx),
        }
        if table not in known:
            raise NotFoundError(f"Upkeep knows no table {table}; {suggestion(table, known)}")


def _whole_run_id(tx: Transaction, start: str) -> str:
    match records.run_ids_beginning(tx, start.strip().lower()):
        case [run_id]:
            return run_id
        case []:
            raise NotFoundError(f"no run with the id {start} is on record; dry runs leave none")
    raise UsageError(f"several runs' ids begin with {start}; give more of it")
