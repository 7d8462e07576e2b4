"""Asks the catalogue about one table, or about all at once where many are asked about in turn."""

from functools import cache
from typing import Any

from orchestration.database.connection import Transaction
from orchestration.database.queries import Queries, Query, Template, compose

SQL = Queries(__file__, "catalog.sql")
WITH_DESCENDANTS = SQL.with_descendants.format(oid=SQL.oid)
_FEW_TABLES = 30
# Most of the cost of such a question is its planning, which is paid once for all tables.
_TABLES_FOR_THE_PRICE_OF_ONE = 10

CatalogRows = list[tuple[Any, ...]]


def about(template: Template) -> Query:
    """A query of `catalog.sql`, which takes the table as `schema` and `name`."""
    return _about(template.as_string())


def facts(tx: Transaction, query: Query, schema: str, name: str, **more: str) -> CatalogRows:
    question = (query.as_string(), *more.items())
    of_all, asked = tx.memory(("of all", question)), tx.memory(("asked", question))
    asked[schema, name] = True
    if not of_all and len(asked) > _FEW_TABLES:
        tables = tx.remembered("tables", lambda: tx.tuples(SQL.all_tables))
        if len(asked) * _TABLES_FOR_THE_PRICE_OF_ONE > len(tables):
            of_all |= _of_each(tx, query, tables, more)
    found: CatalogRows | None = of_all.get((schema, name))
    return tx.tuples(query, schema=schema, name=name, **more) if found is None else found


def _of_each(
    tx: Transaction, query: Query, tables: CatalogRows, more: dict[str, str]
) -> dict[Any, CatalogRows]:
    text = query.as_string().replace("%(schema)s", "each_schema").replace("%(name)s", "each_name")
    found: dict[Any, CatalogRows] = {table: [] for table in tables}
    schemas, names = map(list, zip(*tables, strict=True))
    for_all = SQL.for_each_table.format(question=compose(text))
    for schema, name, *row in tx.tuples(for_all, schemas=schemas, names=names, **more):
        found[schema, name].append(tuple(row[:-1]))
    return found


@cache
def _about(text: str) -> Query:
    return compose(text, oid=SQL.oid, with_descendants=WITH_DESCENDANTS)
