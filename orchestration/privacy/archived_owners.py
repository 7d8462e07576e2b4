"""Finds what archived rows say about whose the live rows are that have outlived them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from uuid import UUID

from orchestration.data_map.archives.outliving import outliving_links, owners_values
from orchestration.data_map.archives.reading import OpenFile, Reader
from orchestration.data_map.archives.record import ArchiveRecord
from orchestration.data_map.links import Link
from orchestration.data_map.walk import Walk
from orchestration.database import Queries
from orchestration.database.queries import compose
from orchestration.database.selecting import select_keys
from orchestration.privacy.claims import Claim, Claimant
from orchestration.privacy.traces import FOR_EVER, Traces

SQL = Queries(__file__)


@dataclass(frozen=True, order=True)
class _Holder:
    """An owner row that had some value in its end of a link. Keys get reused, so several may."""

    until: datetime
    is_theirs: bool
    took_its_members: bool = False  # the same rule has archived those


class ArchivedOwners:
    """An archived order still leads to its live address, and still has a share in it."""

    def __init__(self, archives: ArchiveRecord, traces: Traces, request: UUID) -> None:
        self._archives, self._tx, self._map = archives, archives.tx, archives.data_map
        self._traces, self._request = traces, request
        self.links = [k for k in outliving_links(archives) if k.owner in self._map.of_people]
        self.reader = Reader(archives, {}, recorded_only=True)
        self._holders = {link: defaultdict[str, set[_Holder]](set) for link in self.links}

    def walk_so_far(self, live: Walk, *, may_be_replayed: bool = False) -> Walk:
        """What a new walk starts with. `live` is one without it, whose rows the traces know."""
        walk, owners = Walk(), {link.owner for link in self.links}
        if not self.links:
            return walk
        self._claimant.learn()
        self.reader.visit(self._note_theirs, lambda table: table.label in owners)
        for link in self.links if may_be_replayed else ():
            self._recall_theirs(link)
        self.reader.visit(lambda file: self._note_others(file, live), lambda t: t.label in owners)
        for link in self.links:
            holders = self._holders[link]
            walk.link_values[link] = {v for v in holders if any(h.is_theirs for h in holders[v])}
            self._add_live_holders(link, walk, live)
            walk.shared[link.member] |= self._members_of_others(link)
            walk.archived_values[link] = set() if link.owner_points else {*walk.link_values[link]}
            self._remember(link, walk.link_values[link])
        return walk

    def _note_theirs(self, file: OpenFile) -> None:
        for link in self.links:
            for value in self._values(file, link, theirs=True):
                self._holders[link][value].add(self._holder(file, link, is_theirs=True))

    def _recall_theirs(self, link: Link) -> None:
        """A restored backup brings live rows back, but not the owners that left their files."""
        holders = self._holders[link]
        if self._traces.has_outliving(self._request, link):
            table = self._map.entries[link.member].table
            query = SQL.link_values.format(end=link.member_key.text, table=table.sql)
            for (value,) in self._tx.tuples_one_by_one(query):
                times = self._traces.times_of_outliving(self._request, link, value)
                if times and value not in holders:
                    holders[value] = {_Holder(time, is_theirs=True) for time in times}

    def _note_others(self, file: OpenFile, live: Walk) -> None:
        if file.stored.restored == "wholly":  # its rows are live, and speak for themselves
            return
        for link in self.links:
            holder, holders = self._holder(file, link, is_theirs=False), self._holders[link]
            for value in () if holder.took_its_members else self._values(file, link, theirs=False):
                if value in holders or value in live.link_values[link]:
                    holders[value].add(holder)

    def _add_live_holders(self, link: Link, walk: Walk, live: Walk) -> None:
        """The walk itself sees to those that point at an owned row."""
        holders = self._holders[link]
        table, end = self._map.entries[link.owner].table, link.owner_key
        for value in () if link.owner_points else select_keys(self._tx, table, end, end, holders):
            holders[value] = {each for each in holders[value] if not each.took_its_members}
            if not any(each.is_theirs for each in holders[value]):
                walk.link_values[link].discard(value)
            if holders[value]:
                holders[value].add(_Holder(FOR_EVER, value in live.link_values[link]))

    def _members_of_others(self, link: Link) -> set[str]:
        """The rows that may not be the person's alone."""
        holders = self._holders[link]
        entry, end = self._map.entries[link.member], link.member_key
        # An owned row is everybody's who has pointed at it, whatever its age.
        created = entry.created if entry.created and not link.owner_points else compose("NULL")
        query = SQL.members_with_age.format(
            key=entry.table.row_key.text,
            end=end.text,
            created=created,
            table=entry.table.sql,
            chosen=end.matches(),
        )
        values = [value for value in holders if holders[value]]
        rows = self._tx.tuples(query, **end.parameters(values)) if values else []
        return {key for key, value, made in rows if not _is_theirs(holders.get(value, set()), made)}

    def _remember(self, link: Link, values: set[str]) -> None:
        """For `_recall_theirs`. Only the values that lead to a live row are worth their space."""
        table, end = self._map.entries[link.member].table, link.member_key
        for value in select_keys(self._tx, table, end, end, values) & values:
            for holder in self._holders[link][value]:
                if holder.is_theirs and holder.until != FOR_EVER:
                    self._traces.learn_outliving(self._request, link, value, holder.until)

    def _values(self, file: OpenFile, link: Link, *, theirs: bool) -> set[str]:
        """What the link's end holds in the person's rows, or in all others."""
        if link.owner != file.table.label:
            return set()
        claims = (each.get(self._request) for each in self._claimant.claims_on(file))
        pairs = zip(file.rows, claims, strict=True)
        rows = [row for row, claim in pairs if (claim == Claim.THEIRS) == theirs]
        return owners_values(self._tx, file.table, rows, link)

    def _holder(self, file: OpenFile, link: Link, *, is_theirs: bool) -> _Holder:
        went_along = (file.stored.name.rule, link.member) in self._tables_by_rule
        return _Holder(file.written_at, is_theirs, went_along and not link.owner_points)

    @cached_property
    def _claimant(self) -> Claimant:
        return Claimant(self.reader, self._traces)

    @cached_property
    def _tables_by_rule(self) -> set[tuple[str, str]]:
        files, table_of = self._archives.recorded(), self._archives.table_of
        return {(file.name.rule, table_of(file).label) for file in files}


def _is_theirs(holders: set[_Holder], created: datetime | None) -> bool:
    """A row of known age belongs to the owner that had the key when the row was made."""
    if created:
        holders = {*sorted(each for each in holders if each.until >= created)[:1]}
    return bool(holders) and all(each.is_theirs for each in holders)
