"""Turns the keys of some rows into other values of the same rows."""

from collections import defaultdict
from collections.abc import Collection

from orchestration.common.errors import UpkeepError
from orchestration.database.connection import Transaction
from orchestration.database.keys import Key
from orchestration.database.queries import Query, compose
from orchestration.database.tables import Table


def select_keys(
    tx: Transaction,
    table: Table,
    wanted: Key,
    by: Key,
    keys: Collection[str],
    also: Query | None = None,
    **parameters: object,
) -> set[str]:
    """`wanted` of the rows whose `by` is one of `keys`."""
    if not keys:
        return set()
    _require_key(table, wanted, by)
    where = compose("{} AND {}", by.matches(), also or compose("true"))
    query = compose("SELECT {} FROM {} WHERE {}", wanted.text, table.sql, where)
    return set(tx.column(query, **by.parameters(keys), **parameters)) - {None}


def pairs(
    tx: Transaction, table: Table, wanted: Key, by: Key, keys: Collection[str]
) -> dict[str, set[str]]:
    """By each of the keys, `wanted` of the rows whose `by` it is."""
    found = defaultdict[str, set[str]](set)
    if not keys:
        return found
    _require_key(table, wanted, by)
    query = "SELECT {}, {} FROM {} WHERE {} AND {}"
    parts = by.text, wanted.text, table.sql, by.matches(), wanted.is_set
    for key, value in tx.tuples(compose(query, *parts), **by.parameters(keys)):
        found[key].add(value)
    # Equal values may be spelt differently, as in citext, and only PostgreSQL can tell which are.
    if select_keys(tx, table, by, by, missing := {*keys} - {*found}):
        found |= {key: select_keys(tx, table, wanted, by, [key]) for key in missing}
    return found


def _require_key(table: Table, *keys: Key) -> None:
    if not all(key.parts for key in keys):
        raise UpkeepError(f"{table.label} has no key. Fix: give it `key` in [{table.setting}]")
