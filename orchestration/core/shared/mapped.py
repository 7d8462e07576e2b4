"""What the operations on rules, holds and requests derive from a session's settings."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestration.core.session import Session
from orchestration.data_map.archives.folders import archive_folders
from orchestration.data_map.archives.record import PATIENT, ArchiveRecord, lock_archives
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.holds.locating import renew_numbers
from orchestration.presets import map_entries
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.scope import Scope


def privacy_scope(session: Session) -> Scope:
    settings, folders = session.settings, archive_folders(session.settings)
    return Scope(session.database, settings, session.actor, map_entries(settings), folders)


@contextmanager
def locked_archives(session: Session, *, gives_way: bool = True) -> Iterator[ArchiveRecord]:
    """In one transaction, which no batch, erasure or restore overlaps."""
    settings, database = session.settings, session.database
    begin = database.transaction if gives_way else database.transaction_that_keeps_locks
    with begin(**PATIENT) as tx:
        lock_archives(tx)
        yield ArchiveRecord(tx, DataMap.load(tx, map_entries(settings)), archive_folders(settings))


def parse_identifier(session: Session, typed: str, kind: str) -> Identifier:
    return Identifier.parse(typed, kind, session.settings.privacy.phone_region)


def renew_holds(session: Session) -> None:
    with session.database.transaction(lock_timeout="0") as tx:
        renew_numbers(tx, map_entries(session.settings))
