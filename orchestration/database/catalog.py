"""What PostgreSQL knows about a table."""

from collections.abc import Iterator
from typing import Any

from orchestration.database.connection import Row, Transaction
from orchestration.database.queries import Queries, Query, compose, verbatim
from orchestration.database.tables import Table

SQL = Queries(__file__)


def columns(tx: Transaction, table: Table) -> dict[str, Row]:
    found = tx.rows(SQL.columns, schema=table.schema, name=table.name)
    return {column.name: column for column in found}


def type_of(column: Row) -> Query:
    return verbatim(column.type)


def check_constraints(tx: Transaction, table: Table) -> list[Row]:
    return tx.rows(SQL.check_constraints, schema=table.schema, name=table.name)


def referencing_tables(tx: Transaction, table: Table) -> list[Row]:
    return tx.rows(SQL.referencing_tables, schema=table.schema, name=table.name)


def can_use_schema(tx: Transaction, table: Table) -> bool:
    return bool(tx.value(SQL.schema_usable, schema=table.schema))


def has_right(tx: Transaction, table: Table, right: str) -> bool:
    return bool(tx.value(SQL.has_right, schema=table.schema, name=table.name, right=right))


def has_row_security(tx: Transaction, table: Table) -> bool:
    return bool(tx.value(SQL.row_security_active, schema=table.schema, name=table.name))


def lacks_policy(tx: Transaction, table: Table, command: str) -> bool:
    return bool(tx.value(SQL.lacking_policy, schema=table.schema, name=table.name, command=command))


def hides_rows(tx: Transaction, table: Table) -> bool:
    """Whether row-level security keeps any row from this role.

    A query cannot count what it may not see, but the plan of a full scan says how many rows
    its filter removed.
    """
    with tx.savepoint(undo=True):
        tx.configure(
            enable_indexscan="off",
            enable_indexonlyscan="off",
            enable_bitmapscan="off",
            enable_partition_pruning="off",
            max_parallel_workers_per_gather="0",
        )
        explain = "EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) SELECT count(*) FROM {}"
        plan = tx.value(compose(explain, table.sql))[0]["Plan"]
    scans = [node for node in _own_nodes(plan) if "Relation Name" in node]
    return not scans or any(
        not scan["Actual Loops"] or scan.get("Rows Removed by Filter") for scan in scans
    )


def _own_nodes(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield node
    for child in node.get("Plans", []):
        if child["Parent Relationship"] not in ("InitPlan", "SubPlan"):
            yield from _own_nodes(child)
