"""Compares rows by their identifiers, to tell whether they stand for one person."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import Field
from orchestration.data_map.identities import identifiers_in, identities_of, looks_like
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.data_map.walk import pairs_below
from orchestration.database import Transaction
from orchestration.database.queries import compose, join
from orchestration.settings import Settings


@dataclass
class Names:
    """The identifiers of a row or a person: by kind, and for each value its identities."""

    values: dict[str, list[frozenset[str]]] = field(default_factory=lambda: defaultdict(list))
    as_stored: dict[str, list[str]] = field(default_factory=dict, repr=False)  # the row's own
    has_any: bool = False  # be it only something like `n/a`, which is evidence of nothing

    def add(self, other: Self) -> None:
        self.has_any |= other.has_any
        for kind, values in other.values.items():
            self.values[kind] += [value for value in values if value not in self.values[kind]]

    def of_kind(self, kind: str) -> frozenset[str]:
        return frozenset[str]().union(*self.values.get(kind, ()))

    def foremost(self, kind: str) -> frozenset[str]:
        """The row's first value. Those that other tables hold for it are in no order."""
        return self.values[kind][0] if kind in self.as_stored else self.of_kind(kind)

    def has_one_of(self, other: Self) -> bool:
        return any(self.of_kind(kind) & other.of_kind(kind) for kind in self.values)

    def is_of(self, person: Self, entry: MapEntry) -> bool:
        """For a row that is linked to the person. One kind that differs outweighs the rest."""
        if not self.has_any:  # a lead's contact without an address is not therefore the lead
            return not entry.part_of
        both = [kind for kind in self.values if kind in person.values]
        return bool(both) and all(self.of_kind(k) & person.of_kind(k) for k in both)


class NameReader:
    def __init__(self, settings: Settings, data_map: DataMap) -> None:
        self._map, self._pseudonyms = data_map, Pseudonyms(settings)
        self._region = settings.privacy.phone_region

    def of_row(self, entry: MapEntry, row: Mapping[str, str | None]) -> Names:
        names = Names()
        for kind, value in identifiers_in(entry, row):
            names.has_any = True
            if looks_like(kind, value):
                found = identities_of(value, kind, self._region) | self._pseudonyms.identities(
                    value
                )
                names.values[kind].append(frozenset(found))
                names.as_stored.setdefault(kind, []).append(value)
        return names

    def read(self, tx: Transaction, label: str, keys: Collection[str]) -> dict[str, Names]:
        """With the further identifiers that other tables hold for these rows."""
        found = self._own(tx, self._map.entries[label], keys)
        for link in self._map.links if keys else ():
            if link.owner == label and (further := self._map.entries[link.member]).same_person:
                members = pairs_below(tx, self._map, link, keys)
                theirs = self._own(tx, further, {member for _, member in members})
                for key, member in members:
                    found[key].add(theirs[member])
        return found

    def _own(self, tx: Transaction, entry: MapEntry, keys: Collection[str]) -> dict[str, Names]:
        table, found = entry.table, defaultdict(Names, {key: Names() for key in keys})
        columns = _columns_of(entry.identifier_fields)
        if keys and columns:
            texts = join(", ", (Field(name).text for name in columns))
            key = table.row_key
            query = compose(
                "SELECT {}, {} FROM {} WHERE {}", key.text, texts, table.sql, key.matches()
            )
            for row_key, *values in tx.tuples(query, **key.parameters(keys)):
                names = self.of_row(entry, dict(zip(columns, values, strict=True)))
                found[row_key].add(names)
                found[row_key].as_stored |= names.as_stored
        return found


def _columns_of(fields: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(Field.parse(name).column for name in fields))
