"""Turns the keys of some rows into other values of the same rows."""

from collections.abc import Collection

from orchestration.database.connection import Transaction
from orchestration.database.keys import Key
from orchestration.database.queries import Query, compose
from orchestration.database.tables import Table
from orchestration.errors import UpkeepError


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
    if not (wanted.parts and by.parts):
        raise UpkeepError(f"{table.label} has no key. Fix: give it `key` in [{table.setting}]")
    where = compose("{} AND {}", by.matches(), also or compose("true"))
    query = compose("SELECT {} FROM {} WHERE {}", wanted.text, table.sql, where)
    return set(tx.column(query, **by.parameters(keys), **parameters)) - {None}
