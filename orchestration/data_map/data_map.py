"""The graph: the entries of the settings, and the edges between them, from the catalogue."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from orchestration.common.errors import UpkeepError
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.links import Link, reachable
from orchestration.data_map.meanings import find_edges
from orchestration.database import Table, Transaction, catalog


@dataclass(frozen=True)
class DataMap:
    entries: dict[str, MapEntry]  # by label
    edges: list[Link]  # all foreign keys of the database, and all declared links
    links: list[Link]  # those that a walk follows

    @classmethod
    def load(cls, tx: Transaction, declared: Sequence[MapEntry]) -> Self:
        entries = {}
        for entry in declared:
            if entry.table.exists(tx):
                entries[entry.label] = _completed(tx, entry)
            elif entry.name:
                raise UpkeepError(
                    f"There is no table {entry.label}. Fix: correct [map.{entry.name}]"
                )
        keys = catalog.foreign_keys(tx)
        edges = find_edges(entries, keys, catalog.with_keys_of_kin(tx, keys))
        links = [edge for edge in edges if edge.meaning in ("link", "owned_by")]
        for link in links:
            if entries[link.member].same_person:
                entries[link.owner] = replace(entries[link.owner], has_further_identifiers=True)
        return cls({label: _keyed(entry, edges) for label, entry in entries.items()}, edges, links)

    def for_holds(self, tx: Transaction) -> Self:
        """In doubt a row is held, so here every edge is a link unless it only refers."""
        edges = [edge for edge in self.edges if edge.meaning != "refers_to"]
        backwards = [replace(edge, member=edge.owner, owner=edge.member) for edge in edges]
        labels = reachable({*self.entries}, edges) & reachable({*self.entries}, backwards)
        links = [edge for edge in edges if {edge.member, edge.owner} <= labels]
        between = {
            key.table.label: _completed(tx, MapEntry(key.table))
            for link in links
            if (key := link.foreign_key) and key.table.label not in self.entries
        }
        entries = {
            label: e if e.table.key_columns else replace(e, table=e.table.keyed_by("ctid"))
            for label, e in (self.entries | between).items()
        }
        return replace(self, entries=entries, links=links)

    @cached_property
    def of_people(self) -> dict[str, MapEntry]:
        """The entries that a request can reach."""
        people = {label for label, e in self.entries.items() if e.identifiers or e.is_person}
        labels = reachable(people, self.links)
        return {label: entry for label, entry in self.entries.items() if label in labels}

    @cached_property
    def links_to_people(self) -> list[Link]:
        return [link for link in self.links if link.owner in self.of_people]

    @cached_property
    def unstated(self) -> list[Link]:
        """The keys within the map that lead to a person, or from one to data that has no owner."""

        def matters(member: MapEntry, owner: MapEntry) -> bool:
            return owner.label in self.of_people or (
                member.label in self.of_people and owner.has_data
            )

        stated = {label: entry for label, entry in self.entries.items() if entry.is_stated}
        return [
            edge
            for edge in self.edges
            if edge.meaning == "unstated" and {edge.member, edge.owner} <= {*stated}
            if matters(stated[edge.member], stated[edge.owner])
        ]

    @cached_property
    def links_from(self) -> dict[str, list[Link]]:
        """By their member."""
        by_member: dict[str, list[Link]] = {label: [] for label in self.entries}
        for link in self.links:
            by_member[link.member].append(link)
        return by_member

    def table(self, label: str) -> Table:
        return self.entries[label].table

    def edges_at(self, label: str) -> list[Link]:
        """The edges that have this entry at either end."""
        return self._edges_by_end.get(label, [])

    def pointing_columns(self, label: str) -> list[str]:
        """The columns by which this table's rows point at other rows, whatever the edge means."""
        return [
            name for edge in self.edges_at(label) if edge.member == label for name in edge.columns
        ]

    def is_direct(self, link: Link) -> bool:
        """Whether the link leads straight to a person's row, or to a row that a person owns."""
        owning = (each for each in self.links_from[link.owner] if each.owner_points)
        return any(self.entries[each.owner].is_person for each in (link, *owning))

    def goes_with_any_owner(self, label: str) -> bool:
        """By its own entry, or because all that it belongs to is a row which does."""
        entry = self.entries.get(label)
        if not entry or entry.goes_with_any_owner or entry.is_person:
            return bool(entry and entry.goes_with_any_owner)
        # A table that is reached by one link alone cannot be in a ring.
        links = [link for link in self.links_to_people if link.member == label]
        is_part = len(links) == 1 and not links[0].owner_points
        return is_part and self.goes_with_any_owner(links[0].owner)

    def leads_outside(self, edge: Link) -> bool:
        """Whether the edge is a foreign key of a table that the map does not mention."""
        member = self.entries.get(edge.member)
        is_unstated = edge.meaning == "unstated" and not (member and member.is_stated)
        return bool(edge.foreign_key and is_unstated)

    def people_in(self, label: str) -> list[MapEntry]:
        """The entries of a table: its own, and one for each of its further people."""
        return self._entries_by_table.get(label, [])

    @cached_property
    def _edges_by_end(self) -> dict[str, list[Link]]:
        found = defaultdict(list)
        for edge in self.edges:
            for end in {edge.member, edge.owner}:
                found[end].append(edge)
        return found

    @cached_property
    def _entries_by_table(self) -> dict[str, list[MapEntry]]:
        found = defaultdict(list)
        for entry in self.entries.values():
            found[entry.table.label].append(entry)
        return found


def _completed(tx: Transaction, entry: MapEntry) -> MapEntry:
    table = entry.table
    # A rule finds related rows by their link, so their stated key may not be unique.
    is_doubtful = entry.part_of or not entry.is_stated
    if not table.key_columns or (
        is_doubtful and table.key_columns not in catalog.unique_keys(tx, table)
    ):
        is_usable = not entry.related_to and {*table.key_columns} <= {*catalog.columns(tx, table)}
        given = table.key_columns if is_usable else ()
        table = table.keyed_by(*given or catalog.best_key(tx, table))
    return replace(entry, table=table)


def _keyed(entry: MapEntry, edges: Sequence[Link]) -> MapEntry:
    """Rows without a key are named by their only link, so rows with the same owner go together."""
    if entry.table.key_columns:
        return entry
    meanings = ("link", "owned_by") if entry.is_stated else ("related",)
    own = [edge for edge in edges if edge.member == entry.label and edge.meaning in meanings]
    ways = {() if edge.member_key.where else edge.columns for edge in own}
    ways |= {(name,) for name in entry.identifier_fields}
    columns = ways.pop() if len(ways) == 1 else ()
    columns = () if "->" in "".join(columns) else columns
    return replace(entry, table=replace(entry.table.keyed_by(*columns), key_is_shared=True))
