"""The archives that deleting rules write."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

from orchestration.common.errors import NotFoundError, ServiceError, UsageError
from orchestration.common.wording import listed
from orchestration.core.operations import Operations
from orchestration.core.requests import Requests
from orchestration.core.shared.mapped import locked_archives, privacy_scope
from orchestration.data_map.archives import corrections, record
from orchestration.data_map.archives.files import ArchiveFile
from orchestration.data_map.archives.folders import ArchiveFolder
from orchestration.data_map.archives.reading import Reader
from orchestration.data_map.archives.record import FileSelection, totals, unfound_batches
from orchestration.data_map.archives.restoring import Allowances, Restore, RestoreReport
from orchestration.data_map.archives.stocktaking import take_stock
from orchestration.presets import all_rules
from orchestration.privacy.archived import ErasureGuard, apply_all_erasures
from orchestration.privacy.erasure_records import reopen_erasures
from orchestration.privacy.obligations_file import require_database_knows_all
from orchestration.settings.values import suggestion

if TYPE_CHECKING:
    from pandas import DataFrame


class Archives(Operations):
    def files(
        self, job: str, first: date | None = None, last: date | None = None
    ) -> list[ArchiveFile]:
        """The files on record that were written on these days, oldest first."""
        with self._session.changing(), self._in_stock(job) as archives:
            return [
                replace(file.name, table=archives.table_of(file).table)
                for file in archives.recorded(self._selection(job, first, last))
            ]

    def frames(
        self, job: str, first: date | None = None, last: date | None = None
    ) -> dict[str, "DataFrame"]:
        """By table, the rows in those files. Whoever has been erased since stays erased."""
        from orchestration.data_map.archives.frames import read_frames

        which = self._selection(job, first, last)
        with self._session.changing():
            self._apply_erasures()
            with self._in_stock(job) as archives:
                return read_frames(archives, which)

    def restore(
        self,
        job: str,
        first: date | None = None,
        last: date | None = None,
        *,
        allow_writes_to: Sequence[str] = (),
        trust_keys: bool = False,
    ) -> RestoreReport:
        """Put back the rows that are missing. Whoever has been erased since stays erased."""
        session, scope = self._session, privacy_scope(self._session)
        which = self._selection(job, first, last)
        with session.changing():
            self._apply_erasures()
            with self._in_stock(job, gives_way=False) as archives:
                rules = sorted({total.rule for total in totals(archives.tx)})
                if rules and job not in rules:  # the rule may have been renamed
                    raise NotFoundError(
                        f"{job} has no files; files are on record for {listed(rules)}"
                    )
                guard = ErasureGuard(scope, Reader(archives, {}))
                allowed = Allowances(allow_writes_to, trust_keys)
                restore = Restore(archives, scope.settings, scope.actor, allowed, guard.withheld)
                return restore.run(which)

    def locate(self, url: str) -> int:
        """Record that the files which are missing have moved to this folder, and count them.

        Erasures that were completed while one of them was forgotten are taken up again.
        """
        session = self._session
        with session.changing(), locked_archives(session) as archives:
            before = corrections.forgotten_files(archives)
            found = corrections.locate(archives, session.actor, ArchiveFolder(url))
            times = [before[path] for path in before.keys() - corrections.forgotten_files(archives)]
            reopened = times and reopen_erasures(archives.tx, session.actor, min(times))
        if reopened:
            Requests(session).retry()
        return found

    def forget(
        self, job: str, reason: str, first: date | None = None, last: date | None = None
    ) -> int:
        """Give up a rule's files that are missing or damaged, and count them."""
        session, which = self._session, self._selection(job, first, last)
        with session.changing(), locked_archives(session) as archives:
            self._require_known(archives, job)
            return corrections.forget(archives, session.settings, session.actor, which, reason)

    def rename(self, old: str, new: str, columns: Mapping[str, str] | None = None) -> None:
        """State today's names of an archived table and its columns, where Upkeep has lost track."""
        with self._session.changing(), locked_archives(self._session) as archives:
            corrections.rename(archives, self._session.actor, old, new, columns or {})

    def _apply_erasures(self) -> None:
        """A file may be from a backup that is older than an erasure."""
        with self._session.reading() as tx:
            require_database_knows_all(tx, self._session.settings)
        if causes := apply_all_erasures(privacy_scope(self._session)):
            raise ServiceError("\n".join(causes))

    @contextmanager
    def _in_stock(self, job: str, *, gives_way: bool = True) -> Iterator[record.ArchiveRecord]:
        with locked_archives(self._session, gives_way=gives_way) as archives:
            causes = [*take_stock(archives).values(), unfound_batches(archives.tx).get(job)]
            if any(causes):
                raise ServiceError("\n".join(filter(None, causes)))
            self._require_known(archives, job)
            yield archives

    def _require_known(self, archives: record.ArchiveRecord, job: str) -> None:
        """A rule that has been renamed or removed is still known by the name that it had."""
        rules = all_rules(self._session.settings)
        known = {name for name, rule in rules.items() if rule.options.archive}
        known |= {*unfound_batches(archives.tx), *(total.rule for total in totals(archives.tx))}
        if job not in known:
            hint = suggestion(job, known) if known else "give a rule `archive`"
            raise NotFoundError(f"no rule {job} has an archive; {hint}")

    def _selection(self, job: str, first: date | None, last: date | None) -> FileSelection:
        if first and last and first > last:
            raise UsageError("the period ends before it begins")
        bounds = self._session.settings.day_bounds
        return FileSelection(
            job, bounds(first, first)[0] if first else None, bounds(last, last)[1] if last else None
        )
