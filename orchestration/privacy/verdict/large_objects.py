"""Large objects, which a row names by number, and which outlive it unless they are removed."""

from collections.abc import Collection, Iterator, Mapping

from orchestration.data_map.data_map import DataMap
from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.keys import Key
from orchestration.database.problems import has_error, table_problems
from orchestration.database.selecting import select_keys
from orchestration.privacy.receipts import Line

SQL = Queries(__file__)
TABLE = "pg_largeobject"


def named_by(tx: Transaction, data_map: DataMap, rows: Mapping[str, set[str]]) -> set[int]:
    """The large objects in the columns that an erasure of these rows empties."""
    found = set[int]()
    for label, keys in rows.items():
        entry = data_map.entries[label]
        for name, column in catalog.columns(tx, entry.table).items() if keys else ():
            goes = entry.on_erasure == "delete" or (
                entry.on_erasure == "scrub" and name in entry.personal
            )
            if column.names_large_object and goes:
                found |= {
                    *map(int, select_keys(tx, entry.table, Key.of(name), entry.table.row_key, keys))
                }
    return found


def remove(tx: Transaction, oids: Collection[int]) -> tuple[list[int], dict[int, str]]:
    """Return the objects that were removed, and why the others are still there."""
    owned = dict(tx.tuples(SQL.large_objects, oids=list(oids))) if oids else {}
    left = {oid: "belongs to another role" for oid, is_ours in owned.items() if not is_ours}
    for schema, name, column in tx.tuples(SQL.columns_of_oids) if owned else ():
        table, key = Table.named(schema, name), Key.of(column)
        if has_error(table_problems(tx, table)):
            left |= dict.fromkeys(owned, f"{table.label} may name it too, and cannot be read")
        else:
            named = select_keys(tx, table, key, key, [*map(str, owned)])
            left |= dict.fromkeys(map(int, named), f"a row of {table.label} names it too")
    removed = [oid for oid in owned if oid not in left]
    for oid in removed:
        tx.run("SELECT lo_unlink(%(oid)s::oid)", oid=oid)
    return removed, left


def existing(tx: Transaction, oids: Collection[int]) -> list[int]:
    return tx.column(SQL.large_objects, oids=list(oids)) if oids else []


def lines_about(causes: Mapping[int, str]) -> Iterator[Line]:
    for cause in dict.fromkeys(causes.values()):
        yield Line.of_shown(TABLE, [str(oid) for oid in causes if causes[oid] == cause], cause)
