"""Finds the constraints that would refuse a value in every row."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import psycopg

from orchestration.database import catalog
from orchestration.database.connection import Transaction
from orchestration.database.problems import Problem, quoted
from orchestration.database.queries import Query, compose, expression, identifier, join
from orchestration.database.tables import Table

_FAILED = object()


def constant_problems(
    tx: Transaction, table: Table, assignments: Mapping[str, Query], fix: str
) -> Iterator[Problem]:
    """Constraints that would refuse these values in every row."""
    columns = catalog.columns(tx, table)
    name = partial(quoted, tx, table.schema, table.name)
    constants = {}
    for column, value in assignments.items():
        text = _value_of(tx, compose("SELECT ({})::text", value))
        if text is _FAILED:  # the value depends on the row, or planning will report the error
            continue
        room = columns[column].max_length
        typed = compose("CAST({} AS {})", value, columns[column].type_sql)
        if text is None and columns[column].not_null:
            problem = f"{table.label}.{column} is NOT NULL, but would be set to NULL"
            yield Problem(
                problem,
                f"{fix}, or run: ALTER TABLE {name()} ALTER {quoted(tx, column)} DROP NOT NULL;",
            )
        elif text and room and len(text) > room:
            problem = f"{table.label}.{column} holds {room} characters, but needs {len(text)}"
            yield Problem(
                problem, f"run: ALTER TABLE {name()} ALTER {quoted(tx, column)} TYPE text;"
            )
        elif _value_of(tx, compose("SELECT {} IS NULL", typed)) is _FAILED:
            problem = f"{table.label}.{column} is {columns[column].type}, which refuses the value"
            yield Problem(problem, fix)
        else:
            constants[column] = compose("{} AS {}", typed, identifier(column))
    for constraint in catalog.check_constraints(tx, table):
        if constraint.columns and set(constraint.columns) <= set(constants):
            values = join(", ", (constants[column] for column in constraint.columns))
            test = compose(
                "SELECT {} FROM (SELECT {}) new", expression(constraint.condition), values
            )
            if _value_of(tx, test) is False:
                yield Problem(
                    f"The constraint {constraint.name} on {table.label} refuses the change",
                    f"{fix}, or run: ALTER TABLE {name()} DROP CONSTRAINT "
                    f"{quoted(tx, constraint.name)};",
                )


def _value_of(tx: Transaction, query: Query) -> Any:
    """Many tables ask the same, such as whether NULL is text."""
    known, text = tx.memory("constants"), query.as_string()
    if text not in known:
        try:
            with tx.savepoint():
                known[text] = tx.value(query)
        except psycopg.DatabaseError:
            known[text] = _FAILED
    return known[text]
