"""Finds the archived rows that belong to a live row on hold."""

from collections.abc import Sequence

from orchestration.archives.as_table import UNREADABLE, values_in
from orchestration.archives.files import PEOPLE, ArchivedRow
from orchestration.archives.layouts import ArchivedTable
from orchestration.archives.owners import OwnerCodec, row_name
from orchestration.archives.record import Archives
from orchestration.database.selecting import select_keys
from orchestration.holds.protection import LostHoldError, Protection


class ArchivedHolds:
    def __init__(self, archives: Archives, protection: Protection, codec: OwnerCodec) -> None:
        self._tx, self._map, self._protection = archives.tx, archives.data_map, protection
        self._codec = codec
        people = [entry for entry in self._map.entries.values() if entry.identifiers]
        self._labels = {name for entry in people for name in archives.labels_of(entry.label)}
        self._owners = codec.under_all_keys(
            [
                row_name(name, key)
                for entry in people
                for key in protection.keys_in(self._tx, entry.table)
                for name in archives.labels_of(entry.label)
            ]
        )

    def among(self, table: ArchivedTable, rows: Sequence[ArchivedRow]) -> list[ArchivedRow]:
        """By the owner that each row names, or by today's links. In doubt a row is held."""
        held = [self._names_held_owner(row) for row in rows]
        try:
            self._protection.require_no_lost_hold(self._tx, [table.table] if table.exists else [])
            for link in (link for link in self._map.links if link.member == table.label):
                owner = self._map.entries[link.owner].table
                keys = self._protection.keys_in(self._tx, owner)
                if values := select_keys(self._tx, owner, link.owner_key, owner.row_key, keys):
                    ends = values_in(self._tx, table, rows, link.member_key, link.applies)
                    held = [was or end in values for was, end in zip(held, ends, strict=True)]
        except (LostHoldError, *UNREADABLE):
            return list(rows)
        return [row for row, is_held in zip(rows, held, strict=True) if is_held]

    def _names_held_owner(self, row: ArchivedRow) -> bool:
        owners = self._codec.decode(row[PEOPLE], self._labels)
        return any(owner.rows & self._owners for owner in owners)
