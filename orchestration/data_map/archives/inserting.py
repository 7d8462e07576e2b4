"""Inserts archived rows into one table, and proves by reading back that nothing else happened."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal

from orchestration.common.errors import ConflictError
from orchestration.common.redaction import describe
from orchestration.data_map.archives.as_table import as_table
from orchestration.data_map.archives.files import PEOPLE, ArchivedRow
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.owners import is_erased
from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.isolation import RowRefusedError, isolate_refusals
from orchestration.database.queries import compose, identifier, join
from orchestration.settings.tables import Constant

SQL = Queries(__file__)

Numbered = dict[int, ArchivedRow]  # by their place in the file
Refusals = dict[int, str]


class RestoreTarget:
    """The table that one file's rows go back into."""

    def __init__(
        self, tx: Transaction, archived: ArchivedTable, may_write: Collection[str]
    ) -> None:
        """`may_write` names the tables that its triggers are allowed to write to."""
        self._tx, self._archived, self._may_write = tx, archived, may_write
        self._table, self._rows = archived.table, as_table(archived, "archived")
        key = catalog.best_key(tx, self._table)
        self._key = key if all(map(archived.name_in_file, key)) else ()

    def rows_in_place(self, rows: Numbered) -> Numbered:
        """The live rows that have these rows' keys. Without a key, those that are equal."""
        tx, columns, places = self._tx, self._archived.columns, list(rows)
        parts = {"rows": self._rows, "table": self._table.sql}
        given = json.dumps(list(rows.values()))
        if self._key:
            tests = (compose("live.{0} = archived.{0}", identifier(name)) for name in self._key)
            values = (compose("live.{}::text", identifier(c.name)) for c in columns.values())
            query = SQL.rows_with_key.format(
                **parts, same_key=join(" AND ", tests), values=join(", ", values)
            )
            found = {place: values for place, *values in tx.tuples(query, rows=given)}
        else:
            columns = {old: column for old, column in columns.items() if not column.is_generated}
            texts = (compose("{}::text", identifier(column.name)) for column in columns.values())
            query = SQL.equal_rows.format(**parts, content=compose("ARRAY[{}]", join(", ", texts)))
            found = dict(tx.tuples(query, rows=given))
        return {
            places[n - 1]: rows[places[n - 1]] | dict(zip(columns, values, strict=True))
            for n, values in found.items()
        }

    def difference(self, row: ArchivedRow, live: ArchivedRow) -> str | None:
        """The first column in which the live row is not what was archived."""
        for old, column in self._archived.columns.items():
            was, now, how = row[old], live[old], self._archived.entry.personal.get(old)
            # An erasure cannot know what the database derives, or how it prints a constant.
            is_open = column.is_generated or how == "derived" or isinstance(how, Constant)
            is_number = was and now and column.base_type == "numeric"
            if was == now or (is_open and is_erased(row[PEOPLE])):
                continue
            if not (is_number and Decimal(str(was)) == Decimal(str(now))):
                return column.name
        return None

    def insert(
        self, rows: Numbered, present: Numbered, verify: Callable[[Numbered], Refusals]
    ) -> Refusals:
        """Return why some rows stay out. `verify` may refuse more, once they are in the table."""
        refusals: Refusals = {}

        def attempt(places: Sequence[int]) -> None:
            left, refused = {place: rows[place] for place in places}, dict[int, str]()
            while left:
                try:
                    with self._tx.savepoint():
                        if found := self._insert(left, present) or verify(left):
                            raise RowRefusedError
                    break
                except RowRefusedError:
                    refused |= found
                    left = {place: row for place, row in left.items() if place not in found}
            refusals.update(refused)
            present.update(left)

        for place, error in isolate_refusals(self._tx, list(rows), attempt):
            refusals[place] = describe(error)
        return refusals

    def _insert(self, rows: Numbered, present: Numbered) -> Refusals:
        tx, table = self._tx, self._table
        names = (c.name for c in self._archived.columns.values() if not c.is_generated)
        insert = SQL.insert.format(
            table=table.sql, columns=join(", ", map(identifier, names)), rows=self._rows
        )
        before = _writes(tx)
        tx.run(insert, rows=json.dumps(list(rows.values())))
        if cause := self._side_effect(_writes(tx) - before, len(rows)):
            return dict.fromkeys(rows, cause)
        # Without a key, an equal row that was there before must not pass for a new one.
        live = self.rows_in_place(rows if self._key else present | rows)
        refusals = dict.fromkeys({*rows} - {*live}, "a trigger would change its key or drop it")
        for place in {*rows} & {*live}:
            if column := self.difference(rows[place], live[place]):
                refusals[place] = f"a trigger or the column's type would change {column}"
        return refusals

    def _side_effect(self, writes: Counter[tuple[str, str]], inserted: int) -> str | None:
        if not writes and self._tx.value("SELECT NOT current_setting('track_counts')::boolean"):
            raise ConflictError("a restore needs track_counts = on, to see what triggers write")
        writes -= Counter({(self._table.label, "added"): inserted})
        if not (others := sorted({label for label, _ in writes} - {*self._may_write})):
            return None
        return (
            f"a trigger would write to {others[0]}; disable it meanwhile, "
            f"or accept that with --allow-writes-to {others[0]}"
        )


def _writes(tx: Transaction) -> Counter[tuple[str, str]]:
    """The rows that this transaction has added and changed so far, by table."""
    counts = Counter[tuple[str, str]]()
    for schema, name, added, changed in tx.tuples(catalog.SQL.rows_written):
        label = Table.named(schema, name).label
        counts.update({(label, "added"): added, (label, "changed"): changed})
    return counts
