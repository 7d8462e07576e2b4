"""Keeps the rows of one batch, from before their deletion until they are in a file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pydantic_core import to_json

from orchestration.archives.files import KEY, PEOPLE, ArchiveFolder, DeletedRows
from orchestration.data_map.changes import Change, Written
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.walk import people_behind
from orchestration.database import Transaction, catalog
from orchestration.database.isolation import RowRefusedError
from orchestration.database.selecting import select_keys

# Whoever reads a value back must not depend on this session's formats.
PORTABLE_TEXT = {"DateStyle": "ISO", "IntervalStyle": "postgres", "extra_float_digits": "3"}


class BatchArchive:
    def __init__(
        self, tx: Transaction, data_map: DataMap, changes: Sequence[Change], keys: list[str]
    ) -> None:
        tx.configure(**PORTABLE_TEXT)
        self._tx = tx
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
        self._deletions = [change for change in self.changes if change.deletes]
        self._people = {
            change.table.label: people_behind(
                tx, data_map, change.table.label, self._keys_of(change, keys)
            )
            for change in self._deletions
        }
        self._kept = {
            change.table.label: DeletedRows(change.table, (KEY, *change.returns, PEOPLE))
            for change in self._deletions
        }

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
                people = self._people[label]
                self._kept[label].rows.extend(
                    (*row, to_json(sorted(people.get(key, ()))).decode())
                    for key, row in zip(each.keys, each.rows, strict=True)
                    if key in keys
                )

    def write(self, folder: ArchiveFolder) -> None:
        folder.add(self._tx.now(), self._kept.values())

    def _keys_of(self, change: Change, keys: list[str]) -> set[str]:
        if not change.link:
            return set(keys)
        tx, table = self._tx, change.table
        return select_keys(tx, table, table.row_key, change.chosen_by, change.choose(tx, keys))
