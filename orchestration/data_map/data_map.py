"""The entries, completed from the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from orchestration.data_map.entries import Entry
from orchestration.data_map.links import Link, find_links, reachable
from orchestration.database import Transaction, catalog
from orchestration.errors import UpkeepError


@dataclass(frozen=True)
class DataMap:
    entries: dict[str, Entry]  # by label
    links: list[Link]
    foreign_keys: list[catalog.ForeignKey]

    @classmethod
    def load(cls, tx: Transaction, declared: Sequence[Entry]) -> Self:
        entries = {}
        for entry in declared:
            if entry.table.exists(tx):
                entries[entry.label] = (
                    _completed(tx, entry) if entry.setting or entry.related_to else entry
                )
            elif entry.setting:
                raise UpkeepError(
                    f"There is no table {entry.label}. Fix: correct [map.{entry.name}]"
                )
        foreign_keys = catalog.foreign_keys(tx)
        links = find_links(entries, foreign_keys, catalog.with_keys_of_kin(tx, foreign_keys))
        return cls(
            {label: _keyed(entry, links) for label, entry in entries.items()}, links, foreign_keys
        )

    @property
    def of_people(self) -> list[Entry]:
        """The tables that a request can reach."""
        people = {label for label, entry in self.entries.items() if entry.identifiers}
        labels = reachable(people, self.links)
        return [entry for label, entry in self.entries.items() if label in labels]


def _completed(tx: Transaction, entry: Entry) -> Entry:
    table = entry.table
    # A rule finds related rows by their link, and so never needed their key to be one.
    is_doubtful = entry.related_to and table.key_columns not in catalog.unique_keys(tx, table)
    if is_doubtful or not table.key_columns:
        table = table.keyed_by(*catalog.best_key(tx, table))
    return replace(entry, table=table)


def _keyed(entry: Entry, links: Sequence[Link]) -> Entry:
    """Without a key, rows can still be named by their one link: all that share it go together."""
    if entry.table.key_columns:
        return entry
    ways = [link.columns for link in links if link.member == entry.label]
    ways += [(name,) for name in entry.identifier_fields]
    columns = ways[0] if len(ways) == 1 and "->" not in "".join(ways[0]) else ()
    return replace(entry, table=replace(entry.table.keyed_by(*columns), key_is_shared=True))
