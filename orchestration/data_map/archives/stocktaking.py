"""Holds the record against the folders: takes in older files, and finds what is missing."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby

from orchestration.audit.hashing_keys import known_keys
from orchestration.common.errors import UpkeepError
from orchestration.data_map.archives.files import PEOPLE, ArchiveFile, own_columns
from orchestration.data_map.archives.folders import WAYS_OUT, ArchiveFolder, BadFileError
from orchestration.data_map.archives.layouts import Layout, renew_layouts
from orchestration.data_map.archives.owners import missing_key, row_name
from orchestration.data_map.archives.record import ArchiveRecord, StoredFile, record_file
from orchestration.database import Queries
from orchestration.settings import Settings

SQL = Queries(__file__)


def take_stock(
    archives: ArchiveRecord,
    folders: Iterable[ArchiveFolder] | None = None,
    *,
    sweep: bool = True,
    forgotten_too: bool = False,
) -> dict[str, str]:
    """Bring the record up to date. Return, by place, why a folder could not be taken in whole.

    It needs the lock on the archives, and must come before `archives` is asked anything else.
    """
    tx, data_map, troubles = archives.tx, archives.data_map, {}
    if not archives.folders:
        return {}
    renew_layouts(tx, data_map)
    # Files name their rows' owners by table, so those tables must be followed through renames too.
    for entry in data_map.entries.values():
        if entry.identifiers:
            Layout.of(tx, data_map, entry.table).note(tx)
    for folder in list(archives.folders.values() if folders is None else folders):
        try:
            _take_in(archives, folder, sweep, forgotten_too)
            tx.run(SQL.note_folder, place=folder.place)
        except UpkeepError as error:
            troubles[folder.place] = str(error)
    return troubles


def absent_files(archives: ArchiveRecord, settings: Settings) -> Iterator[tuple[StoredFile, str]]:
    """The recorded files that cannot be used, each with the cause. It lists, and reads none."""
    keys, failed = known_keys(settings), dict[str, str]()
    for (folder, directory), files in groupby(archives.recorded(order="by path"), _directory):
        try:
            names = set() if folder.place in failed else folder.names_in(directory)
        except UpkeepError as error:
            names, failed[folder.place] = set(), str(error)
        for file in files:
            if file.name.path.rpartition("/")[2] not in names:
                yield file, failed.get(folder.place, f"{folder} lacks files; {WAYS_OUT}")
            elif file.key_id and file.key_id not in keys:
                yield file, missing_key(file.key_id)


def _directory(file: StoredFile) -> tuple[ArchiveFolder, str]:
    return file.folder, file.name.path.rpartition("/")[0]


def _take_in(
    archives: ArchiveRecord, folder: ArchiveFolder, sweep: bool, forgotten_too: bool
) -> None:
    """Record the files from before the record, if the audit trail shows their batch."""
    tx, restored, damage = archives.tx, None, None
    for name, known in archives.listed(folder, sweep=sweep):
        batch = {"rule": name.rule, "written_at": name.written_at}
        if known or not name.predates_record:
            continue
        if tx.value(SQL.has_committed, **batch, batch=name.batch, forgotten_too=forgotten_too):
            restored = set(tx.tuples(SQL.restored_batches)) if restored is None else restored
            try:
                _record(archives, folder, name, restored)
            except BadFileError as error:
                damage = error
            else:
                tx.run(SQL.batch_was_found, **batch)
    if damage:
        raise damage


def _record(
    archives: ArchiveRecord,
    folder: ArchiveFolder,
    name: ArchiveFile,
    restored: set[tuple[str, datetime]],
) -> None:
    tx, data_map, content = archives.tx, archives.data_map, folder.read(name.path)
    if not content.rows:
        return
    people = tuple(row_name(e.label, "") for e in data_map.entries.values() if e.identifiers)
    owners = (json.loads(row[PEOPLE] or "[]") for row in content.rows)
    file = StoredFile(
        name,
        folder,
        layout=Layout.of(tx, data_map, name.table, own_columns(content.rows[0])).note(tx),
        checksum=content.checksum,
        restored="wholly" if (name.rule, name.written_at) in restored else None,
        has_unowned_rows=not all(any(str(o).startswith(people) for o in each) for each in owners),
    )
    tx.run(SQL.note_folder, place=folder.place)
    record_file(tx, file, len(content.rows))
