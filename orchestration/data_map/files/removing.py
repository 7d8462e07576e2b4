"""Removes the files of rows that have gone, unless another row still names them."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Literal
from uuid import UUID

import psycopg

from orchestration.audit import Actor, record
from orchestration.common import backoff
from orchestration.common.errors import ServiceError, UpkeepError
from orchestration.common.redaction import describe
from orchestration.data_map.archives.folders import archive_folders
from orchestration.data_map.archives.reading import OpenFile, Reader
from orchestration.data_map.archives.record import PATIENT, ArchiveRecord, lock_archives
from orchestration.data_map.archives.values import archived_values
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.field_values import read_values
from orchestration.data_map.files.folder import Folder, folders_of
from orchestration.database import Database, Queries, Transaction
from orchestration.database.giving_way import patiently
from orchestration.settings import Settings

SQL = Queries(__file__)
_BATCH = 5000
_MOST_FAILURES_IN_A_ROW = 3  # then the folder is taken to be down
_FIRST_WAIT, _LONGEST_WAIT = timedelta(seconds=30), timedelta(hours=1)

RemovalOutcome = Literal["waiting", "removed", "shared", "missing", "outside", "old versions"]
FileField = tuple[str, str]  # a table's label, and a field


@dataclass
class _Removal:
    id: int
    request: UUID | None
    table_name: str
    field: str
    value: str
    was_seen: bool
    attempts: int
    outcome: RemovalOutcome | None = None
    error: str | None = None


@dataclass(frozen=True)
class FileCount:
    table_name: str
    field: str
    outcome: RemovalOutcome
    files: int
    last_error: str | None


def count_files(tx: Transaction, request: UUID) -> list[FileCount]:
    return tx.fetch(FileCount, SQL.counts, request=request)


def due_owners(tx: Transaction) -> list[UUID | None]:
    """The requests with a file whose next attempt is due. None stands for the rules."""
    return tx.column(SQL.due_owners)


@dataclass(frozen=True)
class FileRemover:
    database: Database
    settings: Settings
    entries: Sequence[MapEntry]
    actor: Actor

    def run(self, request: UUID | None) -> Counter[RemovalOutcome]:
        """For a request, or for the rules. What fails is left for a later run."""
        with self.database.transaction(read_only=True) as tx:
            ids = tx.column(SQL.unfinished, request=request)
        counts, failures = Counter[RemovalOutcome](), Counter[FileField]()
        for start in range(0, len(ids), _BATCH):
            with self.database.transaction(read_only=True) as tx:
                batch = tx.fetch(_Removal, SQL.removals, ids=ids[start : start + _BATCH])
            try:
                self._remove(batch, failures)
            except (UpkeepError, psycopg.Error) as error:
                for each in batch:
                    each.error = each.error or describe(error)
            counts += self._store(request, batch)
        return counts

    def _remove(self, batch: list[_Removal], failures: Counter[FileField]) -> None:
        with self.database.transaction(read_only=True, **PATIENT) as tx:
            # A restore under way would have its rows in neither place.
            lock_archives(tx, shared=True)
            data_map = DataMap.load(tx, self.entries)
            folders = {
                (label, field): folder
                for label, entry in data_map.entries.items()
                for field, folder in folders_of(entry).items()
            }
            files = [*_located(batch, folders)]
            archives = ArchiveRecord(tx, data_map, archive_folders(self.settings))
            named = _still_named(archives, folders, {name.rpartition("/")[2] for *_, name in files})
        for removal, folder, name in files:
            if folder.store.place_of(name) in named:
                removal.outcome = "shared"
        for step in (_look_at, _take_away):
            for removal, folder, name in (f for f in files if not (f[0].outcome or f[0].error)):
                place = removal.table_name, removal.field
                if failures[place] >= _MOST_FAILURES_IN_A_ROW:
                    removal.error = f"{folder.name} cannot be used"
                    continue
                try:
                    step(removal, folder, name)
                    failures[place] = 0
                except ServiceError as error:
                    removal.error, failures[place] = str(error), failures[place] + 1
                    removal.attempts += 1
            if step is _look_at:
                with self.database.transaction() as tx:
                    tx.run(SQL.note_seen, ids=[each.id for each in batch if each.was_seen])

    def _store(self, request: UUID | None, batch: list[_Removal]) -> Counter[RemovalOutcome]:
        results = [
            {
                "id": each.id,
                "outcome": each.outcome or "waiting",
                "attempts": each.attempts,
                "error": None if each.outcome else each.error,
                "seconds": backoff.exponential(
                    _FIRST_WAIT, max(each.attempts, 1), _LONGEST_WAIT
                ).total_seconds(),
            }
            for each in batch
        ]
        with self.database.transaction() as tx:
            changed = defaultdict[str, Counter[RemovalOutcome]](Counter)
            for table, outcome in tx.tuples(SQL.store, results=json.dumps(results)):
                changed[table][outcome] += 1
            for table, counts in changed.items():
                details = {"erasure": request} if request else {}
                record(
                    tx,
                    self.actor,
                    "files_removed",
                    table=table,
                    details={**details, "files": counts},
                )
            tx.run(SQL.forget_finished)
        return Counter(each.outcome or "waiting" for each in batch)


def _located(
    batch: list[_Removal], folders: dict[FileField, Folder]
) -> Iterator[tuple[_Removal, Folder, str]]:
    for each in batch:
        if not (folder := folders.get((each.table_name, each.field))):
            each.error = f"the map no longer has {each.table_name}.{each.field} under `files`"
            each.attempts += 1
        elif name := folder.file_named(each.value):
            yield each, folder, name
        else:
            each.outcome = "outside"


def _still_named(
    archives: ArchiveRecord, folders: dict[FileField, Folder], endings: Collection[str]
) -> set[str]:
    """The places of the files with these last names that a live or an archived row names."""
    named, entries = set[str](), archives.data_map.entries

    def note(place: FileField, values: Iterable[str]) -> None:
        folder = folders[place]
        for value in values:
            named.update(map(folder.store.place_of, folder.may_name(value, endings)))

    def note_archived(file: OpenFile) -> None:
        for view in file.views:
            for field in view.table.entry.files:
                note((view.table.label, field), archived_values(view.table, field, view.rows))

    def note_live(label: str, field: str) -> None:
        note((label, field), read_values(archives.tx, entries[label], field))

    for place in folders if endings else ():
        patiently(partial(note_live, *place))
    reader = Reader(archives, {}, recorded_only=True)
    if endings and any(view.entry.files for table in archives.tables for view in table.views):
        reader.visit(note_archived, lambda table: any(view.entry.files for view in table.views))
        reader.require_all_was_read()
    return named


def _look_at(removal: _Removal, folder: Folder, name: str) -> None:
    kind = folder.store.kind_of(name)
    if kind == "file":
        removal.was_seen = True
    elif kind:
        removal.outcome = "outside"  # a whole folder is never removed
    elif not removal.was_seen and not folder.store.has_old_versions(name):
        if not removal.request:  # a request stays open for a missing file, and a rule drops it
            folder.require_there()
        removal.outcome = "missing"


def _take_away(removal: _Removal, folder: Folder, name: str) -> None:
    if folder.store.kind_of(name):
        folder.store.remove(name)
        if folder.store.kind_of(name):
            raise ServiceError(f"{folder.name} has kept a file that was to be removed")
    removal.outcome = "old versions" if folder.store.has_old_versions(name) else "removed"
