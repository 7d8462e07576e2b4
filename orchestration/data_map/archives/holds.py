"""Carries holds into the archives, and through them to further live rows."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from orchestration.data_map.archives.as_table import UNREADABLE, values_in
from orchestration.data_map.archives.files import PEOPLE, ArchivedRow
from orchestration.data_map.archives.folders import archive_folders
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.outliving import outliving_links, owners_values
from orchestration.data_map.archives.owners import OwnerCodec, row_name
from orchestration.data_map.archives.reading import OpenFile, Reader
from orchestration.data_map.archives.record import PATIENT, ArchiveRecord
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.holds.protection import LostHoldError, Protection
from orchestration.data_map.links import Link, reachable
from orchestration.data_map.walk import Rows, members_with, values_of
from orchestration.database import Transaction
from orchestration.settings import Settings


class ArchivedHolds:
    def __init__(self, archives: ArchiveRecord, protection: Protection, codec: OwnerCodec) -> None:
        self._tx, self._map, self._protection = archives.tx, archives.data_map, protection
        self._codec, self._archives = codec, archives
        self._through = defaultdict[Link, set[str]](set)  # what held archived owners have there
        people = [entry for entry in self._map.entries.values() if entry.is_person]
        self._labels = {name for entry in people for name in archives.labels_of(entry.label)}
        self._owners = codec.under_all_keys(
            [
                row_name(name, key)
                for entry in people
                for key in protection.keys_in(self._tx, entry.table)
                for name in archives.labels_of(entry.label)
            ]
        )

    def follow(self, reader: Reader, wanted: Collection[str]) -> None:
        """Learn which archived rows of these tables hang on others that are archived and held."""
        stored = {table.label for table in self._archives.tables_with_files}
        links = [
            link
            for link in self._map.links
            if {link.member, link.owner} <= stored
            and not reachable({link.member}, self._map.links).isdisjoint(wanted)
        ]

        def look(file: OpenFile) -> None:
            held = self.among(file.table, file.rows)
            for link in links:
                self._through[link] |= owners_values(self._tx, file.table, held, link)

        known = -1
        while links and known != (known := sum(map(len, self._through.values()))):
            reader.visit(look, lambda table: any(link.owner == table.label for link in links))

    def among(self, table: ArchivedTable, rows: Sequence[ArchivedRow]) -> list[ArchivedRow]:
        """By the owner that each row names, or by today's links. In doubt a row is held."""
        held = [self._names_held_owner(row) for row in rows]
        try:
            self._protection.require_no_lost_hold(self._tx, [table.table] if table.exists else [])
            for link in (
                k for k in self._map.links if self._map.table(k.member).label == table.table.label
            ):
                keys = self._protection.keys_in(self._tx, self._map.table(link.owner))
                if values := values_of(self._tx, self._map, link, keys) | self._through[link]:
                    ends = values_in(self._tx, table, rows, link.member_key)
                    held = [was or end in values for was, end in zip(held, ends, strict=True)]
        except (LostHoldError, *UNREADABLE):
            return list(rows)
        return [row for row, is_held in zip(rows, held, strict=True) if is_held]

    def _names_held_owner(self, row: ArchivedRow) -> bool:
        owners = self._codec.decode(row[PEOPLE], self._labels)
        return any(owner.rows & self._owners for owner in owners)


def protection_through_archives(
    tx: Transaction, settings: Settings, entries: Sequence[MapEntry], labels: Collection[str]
) -> Protection:
    """The holds on these tables. Only files whose rows could lead into the tables are read."""
    protection = Protection(tx, entries)
    if protection.is_empty:
        return protection
    graph = protection.data_map
    archives, further = ArchiveRecord(tx, graph, archive_folders(settings)), Rows()
    links = [
        link
        for link in outliving_links(archives)
        if any(graph.table(k).label in labels for k in reachable({link.member}, graph.links))
    ]
    while links:
        tx.configure(**PATIENT)
        holds = ArchivedHolds(archives, protection, OwnerCodec(settings))
        if (found := _rows_below(archives, holds, links)) == further:
            break
        protection = Protection(tx, entries, further := found)
    return protection


def _rows_below(archives: ArchiveRecord, holds: ArchivedHolds, links: Sequence[Link]) -> Rows:
    """The live rows that held archived ones lead to."""
    tx, found = archives.tx, defaultdict[str, set[str]](set)

    def look(file: OpenFile) -> None:
        held = holds.among(file.table, file.rows)
        for link in links:
            values = owners_values(tx, file.table, held, link)
            if keys := members_with(tx, archives.data_map, link, values):
                found[link.member] |= keys

    reader = Reader(archives, {}, recorded_only=True)
    holds.follow(reader, {link.owner for link in links})
    reader.visit(look, lambda table: any(link.owner == table.label for link in links))
    reader.require_all_was_read()
    return found
