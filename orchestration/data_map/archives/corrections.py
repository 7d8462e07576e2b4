"""What a person tells the record: that files have moved or are gone, or that a name has changed."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from orchestration.audit import Actor, record
from orchestration.audit.hashing_keys import known_keys
from orchestration.common.errors import NotFoundError, ServiceError, UpkeepError, UsageError
from orchestration.data_map.archives.folders import ArchiveFolder, BadFileError
from orchestration.data_map.archives.layouts import point_layout
from orchestration.data_map.archives.record import ArchiveRecord, FileSelection, StoredFile, totals
from orchestration.data_map.archives.stocktaking import take_stock
from orchestration.database import Queries, Table, catalog
from orchestration.settings import Settings
from orchestration.settings.values import suggestion

SQL = Queries(__file__)


def locate(archives: ArchiveRecord, actor: Actor, folder: ArchiveFolder) -> int:
    """Record that the files which are missing elsewhere are in this folder, and count them."""
    tx, before = archives.tx, sum(total.files for total in totals(archives.tx))
    if trouble := take_stock(archives, [folder], forgotten_too=True).get(folder.place):
        raise ServiceError(trouble)
    found, unreachable = sum(total.files for total in totals(tx)) - before, set[str]()
    for name, known in archives.listed(folder):
        if known and (known.is_forgotten or known.place != folder.place):
            was_at = archives.folders[known.place]
            if known.is_forgotten or not _has(was_at, name.path, unreachable):
                with suppress(BadFileError):  # a file that differs stays missing
                    folder.read(name.path, known.checksum)
                    found += tx.run(SQL.move_file, path=name.path, place=folder.place)
    if not found:
        raise NotFoundError(f"{folder} has none of the files that are missing")
    _drop_folders(archives, unreachable)
    record(tx, actor, "archive_located", details={"place": folder.place, "files": found})
    return found


def forgotten_files(archives: ArchiveRecord) -> dict[str, datetime]:
    """Since when, by a file's path or by the name of a batch from before the record."""
    return dict(archives.tx.tuples(SQL.forgotten))


def forget(
    archives: ArchiveRecord, settings: Settings, actor: Actor, which: FileSelection, reason: str
) -> int:
    """Give up the selected files that cannot be used, and count them. No file is touched."""
    if not (reason.strip() and actor.operator):
        raise UsageError("forgetting needs a name and a reason")
    tx, keys = archives.tx, known_keys(settings)
    unreachable = set(take_stock(archives, sweep=False))
    count = tx.run(SQL.forget_batches, **vars(which))
    for file in archives.recorded(which):
        if (file.key_id and file.key_id not in keys) or not _is_sound(file):
            count += tx.run(SQL.forget_file, path=file.name.path)
    _drop_folders(archives, unreachable)
    details = {**vars(which), "files": count, "reason": reason}
    record(tx, actor, "archive_forgotten", details=details)
    return count


def rename(
    archives: ArchiveRecord, actor: Actor, old: str, new: str, columns: Mapping[str, str]
) -> None:
    """State what an archived table and some of its columns are called today."""
    tx = archives.tx
    take_stock(archives)
    tables = {table.label: table for table in catalog.all_tables(tx)}
    if new not in tables:
        raise NotFoundError(f"there is no table {new}; {suggestion(new, tables)}")
    chosen = [each for each in archives.tables if each.label == old]
    if not chosen:
        known = {each.label for each in archives.tables_with_files}
        raise NotFoundError(f"no archive has a table {old}; {suggestion(old, known)}")
    _require_columns(
        archives, tables[new], columns, {c for t in chosen for c in t.layout.written.columns}
    )
    for each in chosen:
        point_layout(tx, each.layout, tables[new], columns)
    record(tx, actor, "archive_renamed", table=new, details={"was": old, "columns": columns})


def _require_columns(
    archives: ArchiveRecord, table: Table, columns: Mapping[str, str], archived: set[str]
) -> None:
    today = catalog.columns(archives.tx, table)
    for old, new in columns.items():
        if old not in archived:
            raise NotFoundError(f"its files have no column {old}; {suggestion(old, archived)}")
        if new not in today:
            raise NotFoundError(f"{table.label} has no column {new}; {suggestion(new, today)}")


def _has(folder: ArchiveFolder, path: str, unreachable: set[str]) -> bool:
    try:
        return folder.place not in unreachable and folder.has(path)
    except UpkeepError:
        unreachable.add(folder.place)
        return False


def _is_sound(file: StoredFile) -> bool:
    with suppress(UpkeepError):
        return bool(file.read())
    return False


def _drop_folders(archives: ArchiveRecord, unreachable: set[str]) -> None:
    """A bucket that has been deleted would otherwise keep every erasure open."""
    for place in unreachable:
        if not archives.tx.value(SQL.folder_is_needed, place=place):
            archives.tx.run(SQL.drop_folder, place=place)
