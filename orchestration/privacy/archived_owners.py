"""Finds the live rows that belong to a person by way of rows which a rule has archived."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from uuid import UUID

from orchestration.archives.as_table import UNREADABLE, values_in
from orchestration.archives.reading import OpenFile, Reader
from orchestration.archives.record import Archives
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.links import Link, link_along
from orchestration.data_map.walk import Walk
from orchestration.database.selecting import select_keys
from orchestration.privacy.claims import Claim, Claimant
from orchestration.privacy.traces import Traces


class ArchivedOwners:
    """An archived order, for instance, still leads to its live address."""

    def __init__(self, archives: Archives, traces: Traces, request: UUID) -> None:
        self._tx, self._map, self._request = archives.tx, archives.data_map, request
        self._traces, self.reader = traces, Reader(archives, {}, recorded_only=True)
        owners = {entry.label for entry in self._map.of_people}
        owners &= {table.label for table in archives.tables_with_files}
        # By their place in the map. Under a foreign key, no row outlives its owner.
        self.links = {
            number: link
            for number, link in enumerate(self._map.links)
            if link.owner in owners and not _is_foreign_key(self._map, link)
        }

    def walk_so_far(self) -> Walk:
        """From here a walk of the live rows goes on. The traces must know the person's rows."""
        walk, shared = Walk(), defaultdict[int, set[str]](set)
        if not self.links:
            return walk
        claimant, owners = (
            Claimant(self.reader, self._traces),
            {k.owner for k in self.links.values()},
        )

        def note_theirs(file: OpenFile) -> None:
            for number, value in self._ends(claimant, file, theirs=True):
                walk.link_values[number].add(value)

        def note_shared(file: OpenFile) -> None:
            for number, value in self._ends(claimant, file, theirs=False):
                shared[number] |= {value} & walk.link_values.get(number, set())

        claimant.learn()
        self.reader.visit(note_theirs, lambda table: table.label in owners)
        if walk.link_values:
            self.reader.visit(note_shared, lambda table: table.label in owners)
        for number, values in walk.link_values.items():
            link, entries = self.links[number], self._map.entries
            owner, member = entries[link.owner].table, entries[link.member].table
            if not link.owner_points:  # whatever live row has that key today is their owner
                values -= select_keys(self._tx, owner, link.owner_key, link.owner_key, values)
            both = values & shared[number]
            walk.shared[link.member] |= select_keys(
                self._tx, member, member.row_key, link.member_key, both, link.applies
            )
        return walk

    def _ends(self, claimant: Claimant, file: OpenFile, theirs: bool) -> Iterator[tuple[int, str]]:
        """Each link's number with what its end holds, in the person's rows or in all others."""
        rows = [
            row
            for row, claims in zip(file.rows, claimant.claims_on(file), strict=True)
            if (claims.get(self._request) == Claim.THEIRS) == theirs
        ]
        for number, link in self.links.items():
            if rows and link.owner == file.table.label:
                with suppress(*UNREADABLE):  # no live row has a value that the type refuses
                    values = values_in(self._tx, file.table, rows, link.owner_key)
                    yield from ((number, value) for value in values if value)


def _is_foreign_key(data_map: DataMap, link: Link) -> bool:
    ends = link.owner, link.owner_key, link.member, link.member_key
    along = map(link_along, data_map.foreign_keys)
    return ends in ((each.owner, each.owner_key, each.member, each.member_key) for each in along)
