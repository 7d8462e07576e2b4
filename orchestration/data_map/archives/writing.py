"""Keeps the rows of one batch, from before their deletion until they are in a recorded file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

from orchestration.common.errors import ServiceError
from orchestration.data_map.along import chosen_for
from orchestration.data_map.archives.files import KEY, PEOPLE, PORTABLE_TEXT, ArchiveFile
from orchestration.data_map.archives.folders import WAYS_OUT, ArchiveFolder
from orchestration.data_map.archives.layouts import Layout
from orchestration.data_map.archives.owners import NOBODY, OwnerCodec, people_of
from orchestration.data_map.archives.record import (
    PATIENT,
    ArchiveRecord,
    StoredFile,
    lock_archives,
    record_file,
    unfound_batches,
)
from orchestration.data_map.archives.stocktaking import take_stock
from orchestration.data_map.changes import Change, Written
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.sharing import below_rows_used_outside
from orchestration.database import Database, Queries, Transaction, catalog
from orchestration.database.isolation import RowRefusedError
from orchestration.database.selecting import select_keys
from orchestration.settings import Settings
from orchestration.settings.rule_options import Archive

SQL = Queries(__file__)


class Destination:
    """Where one run of a rule puts its files."""

    def __init__(self, rule: str, given: Archive, entries: Sequence[MapEntry]) -> None:
        self.rule, self.format, self._entries = rule, given.format, entries
        self.folder = ArchiveFolder(given.url.get_secret_value())
        self._is_prepared = False

    def prepare(self, database: Database) -> None:
        """Before the first batch, so that the folder is on record even if no batch commits."""
        if self._is_prepared:
            return
        with database.transaction(read_only=False, **PATIENT) as tx:
            lock_archives(tx)
            archives = ArchiveRecord(tx, DataMap.load(tx, self._entries), [self.folder])
            troubles = take_stock(archives, [self.folder])
            if trouble := troubles.get(self.folder.place) or unfound_batches(tx).get(self.rule):
                raise ServiceError(trouble)
        self._is_prepared = True

    def require_in_place(self, tx: Transaction) -> None:
        """What is written into an empty mount point vanishes once the volume is back."""
        newest = tx.value(SQL.newest_file, place=self.folder.place)
        if newest and not self.folder.has(newest):
            raise ServiceError(
                f"{self.folder} lacks its newest file {newest}, so its volume may be away and "
                f"nothing is deleted; {WAYS_OUT}"
            )


class BatchArchive:
    def __init__(
        self,
        tx: Transaction,
        settings: Settings,
        data_map: DataMap,
        changes: Sequence[Change],
        keys: list[str],
    ) -> None:
        tx.configure(**PORTABLE_TEXT)
        self._tx, self._map, self._codec = tx, data_map, OwnerCodec(settings)
        self.changes = [
            replace(
                change,
                table=change.table.keyed_by(
                    *data_map.entries[change.table.label].table.key_columns
                    or change.table.key_columns
                ),
                returns=tuple(catalog.columns(tx, change.table)),
            )
            if change.deletes
            else change
            for change in changes
        ]
        # In the order of deletion, which a restore reverses.
        self._deletions = sorted(
            (change for change in self.changes if change.deletes), key=lambda c: c.takes_owned_rows
        )
        self._owners = {}
        for label, rows in self.expected(keys).items():
            theirs = rows - below_rows_used_outside(tx, data_map, label, rows)
            self._owners[label] = self._codec.encode(
                people_of(tx, settings, data_map, label, theirs)
            )
        self._kept = defaultdict[str, list[tuple[str | None, ...]]](list)

    def expected(self, keys: list[str]) -> dict[str, set[str]]:
        """The rows that deleting these will take, by table."""
        expected = defaultdict[str, set[str]](set)
        for change in self._deletions:
            expected[change.table.label] |= self._keys_of(change, keys)
        return expected

    def keep(self, expected: dict[str, set[str]], written: Sequence[Written]) -> None:
        """Rows that triggers made during the deletion are copies, and are left out."""
        for label, keys in expected.items():
            if keys.difference(*(each.keys for each in written if each.table.label == label)):
                raise RowRefusedError(
                    f"rows of {label} would go unarchived; list that table earlier"
                )
        for each in written:
            if keys := expected.get(label := each.table.label, set()):
                owners = self._owners[label]
                self._kept[label].extend(
                    (*row, owners.get(key, NOBODY))
                    for key, row in zip(each.keys, each.rows, strict=True)
                    if key in keys
                )

    def write(self, to: Destination) -> None:
        tx, batch = self._tx, uuid4().hex[:8]
        to.require_in_place(tx)
        now, by_table = tx.now(), {change.table.label: change for change in self._deletions}
        for order, (label, change) in enumerate(by_table.items()):
            if rows := self._kept[label]:
                name = ArchiveFile.named(to.rule, now, batch, order, change.table, to.format)
                file = StoredFile(
                    name,
                    to.folder,
                    layout=Layout.of(tx, self._map, change.table, change.returns).note(tx),
                    checksum=to.folder.add(name.path, (KEY, *change.returns, PEOPLE), rows),
                    key_id=self._codec.key_id if self._owners[label] else None,
                    has_unowned_rows=any(row[-1] == NOBODY for row in rows),
                )
                record_file(tx, file, len(rows))

    def _keys_of(self, change: Change, keys: list[str]) -> set[str]:
        if not change.link:
            return set(keys)
        tx, table = self._tx, change.table
        chosen = chosen_for(tx, self._map, change, keys)
        return select_keys(tx, table, table.row_key, change.chosen_by, chosen)
