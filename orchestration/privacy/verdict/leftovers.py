"""What the catalogue shows to be left in and around a person's rows."""

from collections.abc import Collection, Iterator, Mapping

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.erased import change_for
from orchestration.data_map.fields import Field
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.walk import Rows, values_of
from orchestration.database import Query, Transaction, catalog
from orchestration.database.keys import Key
from orchestration.database.problems import has_error, table_problems
from orchestration.database.queries import compose, join, literal
from orchestration.database.selecting import select_keys
from orchestration.privacy.receipts import Line
from orchestration.settings import Settings

EMPTY = ("", "[]", "{}", "null", "\\x")
POINTS = "points at one of the person's rows, and is not in the map"
REFERS = "only refers to the person, says the map"
UNCLASSED = "is filled, and listed neither as personal nor as not_personal"
SHARED = 'keeps their data in a shared row; state when_shared, as "keep" or "erase"'
IN_KEPT_TABLE = "; the map keeps this table's rows as they are, so accept it if it must stay"
CHANGED = "has changed since the erasure, and so was not taken up again"


class Leftovers:
    def __init__(self, tx: Transaction, settings: Settings, data_map: DataMap) -> None:
        self._tx, self._settings, self._map = tx, settings, data_map

    def pointers(self, rows: Mapping[str, set[str]]) -> Iterator[Line]:
        tx = self._tx
        for edge in filter(self._map.leads_outside, self._map.edges):
            if not ((key := edge.foreign_key) and (owners := rows.get(edge.owner))):
                continue
            table, column = key.table, ", ".join(key.columns)
            if has_error(table_problems(tx, table)):
                continue  # the search names it as unread
            table = table.keyed_by(*catalog.best_key(tx, table))
            ends = slice(-1 if key.is_temporal else None)
            owner, own_key = self._map.table(edge.owner), Key.of(*table.key_columns or ["ctid"])
            values = select_keys(
                tx, owner, Key.of(*key.target_columns[ends]), owner.row_key, owners
            )
            if keys := select_keys(tx, table, own_key, Key.of(*key.columns[ends]), values):
                yield Line.of(mask_of(tx, self._settings, table), keys, POINTS, column)

    def referring(self, rows: Mapping[str, set[str]]) -> Iterator[Line]:
        """A wrong `refers_to` would hide a person's rows, so the receipt shows them."""
        entries = self._map.entries
        for edge in (e for e in self._map.edges if e.meaning == "refers_to"):
            table, owners = self._map.table(edge.member), rows.get(edge.owner)
            if not (owners and entries[edge.owner].is_person and table.key_columns):
                continue
            if has_error(table_problems(self._tx, table)):
                continue  # the search names it as unread
            values = values_of(self._tx, self._map, edge, owners)
            keys = select_keys(self._tx, table, table.row_key, edge.member_key, values)
            if left := keys - rows.get(edge.member, set()):
                mask = mask_of(self._tx, self._settings, table)
                yield Line.of(mask, left, REFERS, ", ".join(edge.columns) or None)

    def unclassed(self, rows: Mapping[str, set[str]]) -> Iterator[Line]:
        for label, keys in rows.items():
            entry = self._map.entries[label]
            columns = catalog.columns(self._tx, entry.table) if keys else {}
            for name in unclassed_columns(self._map, entry, columns):
                filled = compose(
                    "{} NOT IN ({})", Field(name).text, join(", ", map(literal, EMPTY))
                )
                yield from self._lines(entry, keys, filled, UNCLASSED, name)

    def in_shared_rows(self, shared: Rows) -> Iterator[Line]:
        entries = self._map.entries
        return self.unerased({k: shared[k] for k in shared if must_say_so(entries[k])}, SHARED)

    def in_changed_rows(self, rows: Rows) -> Iterator[Line]:
        return self.unerased(rows, CHANGED)

    def unerased(self, rows: Rows, note: str) -> Iterator[Line]:
        for label, keys in rows.items():
            if keys and (change := change_for(self._tx, entry := self._map.entries[label])):
                yield from self._lines(entry, keys, change.is_unscrubbed, note)

    def _lines(
        self,
        entry: MapEntry,
        keys: Collection[str],
        test: Query,
        note: str,
        column: str | None = None,
    ) -> Iterator[Line]:
        table = entry.table
        if found := select_keys(self._tx, table, table.row_key, table.row_key, keys, test):
            yield Line.of(mask_of(self._tx, self._settings, table), found, note, column)


def must_say_so(entry: MapEntry) -> bool:
    """Whether a shared row would keep the person's data, though the map has not allowed that.

    A row of people that is not taken is somebody else's altogether.
    """
    is_allowed = entry.on_erasure == "keep" or (
        entry.setting and entry.setting.when_shared == "keep"
    )
    return not (is_allowed or entry.is_person)


def unclassed_columns(
    data_map: DataMap, entry: MapEntry, columns: Mapping[str, catalog.Column]
) -> list[str]:
    """The columns that an erasure leaves as they are, and that nobody has classed."""
    if entry.on_erasure != "scrub" or entry.person:
        return []
    known = {*entry.known_fields} - entry.only_mentioned
    for edge in data_map.edges_at(entry.label):
        if edge.member == entry.label:
            known |= {*edge.columns} - entry.in_question
        elif edge.owner == entry.label and edge.owner_points:
            known |= {*edge.owner_columns}
    known = {Field.parse(name).column for name in known}
    return [
        k
        for k, c in columns.items()
        if k not in known and (c.could_be_personal or k in entry.in_question)
    ]
