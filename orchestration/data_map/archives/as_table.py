"""Lets SQL read archived rows as if they stood in today's table."""

import json
from collections.abc import Sequence

import psycopg

from orchestration.data_map.archives.files import ArchivedRow
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.database import Queries, Query, Transaction, catalog
from orchestration.database.keys import Key
from orchestration.database.queries import compose, identifier, join, literal

SQL = Queries(__file__)
# What `values_in` raises if the rows no longer fit their table.
UNREADABLE = (psycopg.DataError, psycopg.IntegrityError, psycopg.ProgrammingError)


def as_table(archived: ArchivedTable, name: str, added: Sequence[catalog.Column] = ()) -> Query:
    """The query takes the parameter `rows`, and numbers the rows from 1 in `upkeep_place`."""
    texts = [(compose("archived ->> {}", literal(old)), c) for old, c in archived.columns.items()]
    texts += [(compose("NULL"), column) for column in added]
    columns = (
        compose("CAST({} AS {}) AS {}", text, column.type_sql, identifier(column.name))
        for text, column in texts
    )
    return SQL.as_table.format(columns=join(", ", columns), name=identifier(name))


def values_in(
    tx: Transaction, archived: ArchivedTable, rows: Sequence[ArchivedRow], key: Key
) -> list[str | None]:
    """What one end of a link holds in each of the rows. Newer columns count as NULL."""
    had = {column.name for column in archived.columns.values()}
    added = [c for c in catalog.columns(tx, archived.table).values() if c.name not in had]
    query = compose(
        "SELECT {} FROM {} ORDER BY upkeep_place",
        key.text,
        as_table(archived, archived.table.name, added),
    )
    with tx.savepoint():
        return tx.column(query, rows=json.dumps(rows))
