"""Finds where a table does not fit what a job needs of it. Nothing here writes."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import psycopg

from orchestration.database import catalog
from orchestration.database.connection import Row, Transaction
from orchestration.database.queries import Query, compose, expression, identifier, join
from orchestration.database.tables import Table
from orchestration.errors import NotApplicableError, UpkeepError
from orchestration.redaction import describe
from orchestration.settings.tables import Expression

_TYPE_CATEGORIES = {"text": "SE", "integer": "N", "boolean": "B", "timestamptz": "D", "jsonb": "US"}
_UNKNOWN = object()


@dataclass(frozen=True)
class Problem:
    text: str
    fix: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"{self.text}. Fix: {self.fix}"


def has_error(problems: Iterable[Problem]) -> bool:
    return any(problem.severity == "error" for problem in problems)


def refuse_on_errors(problems: Iterable[Problem]) -> None:
    if errors := [str(problem) for problem in problems if problem.severity == "error"]:
        raise UpkeepError("\n".join(errors))


def require_present(tx: Transaction, table: Table) -> None:
    if not table.declared and not table.exists(tx):
        raise NotApplicableError(f"there is no table {table.label}")


def quoted(tx: Transaction, *names: str) -> str:
    """A name as a person would type it in SQL."""
    quote = "SELECT quote_ident(name) FROM unnest(%(names)s::text[]) AS name"
    return ".".join(tx.column(quote, names=list(names)))


def table_problems(tx: Transaction, table: Table, *rights: str) -> list[Problem]:
    """Each step presumes that the ones before it found nothing."""
    if not table.exists(tx):
        return [Problem(f"There is no table {table.label}", f"correct {table.setting}.table")]
    rights = rights or ("SELECT",)
    return (
        list(_missing_rights(tx, table, rights))
        or list(_column_problems(tx, table, needs_key="UPDATE" in rights))
        or list(_row_security_problems(tx, table, rights))
    )


def statement_problems(
    tx: Transaction, statement: Query, what: str, fix: str, **parameters: object
) -> list[Problem]:
    """Have PostgreSQL plan a statement without running it. That checks names, types and rights."""
    try:
        with tx.savepoint():
            tx.run(compose("EXPLAIN {}", statement), **parameters)
    except (psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError) as error:
        # No row has been read, so the server's own words can only quote the settings.
        return [Problem(f"{what} cannot work: {error.diag.message_primary}", fix)]
    return []


def constant_problems(
    tx: Transaction, table: Table, assignments: Mapping[str, Query], fix: str
) -> Iterator[Problem]:
    """Constraints that would refuse these values in every row."""
    columns = catalog.columns(tx, table)
    name = quoted(tx, table.schema, table.name)
    constants = {}
    for column, value in assignments.items():
        text = _value_of(tx, compose("SELECT ({})::text", value))
        if text is _UNKNOWN:
            continue
        alter = f"ALTER TABLE {name} ALTER {quoted(tx, column)}"
        room = columns[column].max_length
        if text is None and columns[column].not_null:
            problem = f"{table.label}.{column} is NOT NULL, but would be set to NULL"
            yield Problem(problem, f"{fix}, or run: {alter} DROP NOT NULL;")
        elif text and room and len(text) > room:
            problem = f"{table.label}.{column} holds {room} characters, but needs {len(text)}"
            yield Problem(problem, f"run: {alter} TYPE text;")
        else:
            kind = catalog.type_of(columns[column])
            constants[column] = compose("CAST({} AS {}) AS {}", value, kind, identifier(column))
    for constraint in catalog.check_constraints(tx, table):
        if constraint.columns and set(constraint.columns) <= set(constants):
            values = join(", ", (constants[column] for column in constraint.columns))
            test = compose(
                "SELECT {} FROM (SELECT {}) new", expression(constraint.condition), values
            )
            if _value_of(tx, test) is False:
                yield Problem(
                    f"The constraint {constraint.name} on {table.label} refuses the change",
                    f"{fix}, or run: ALTER TABLE {name} DROP CONSTRAINT "
                    f"{quoted(tx, constraint.name)};",
                )


def index_problems(
    tx: Transaction, table: Table, column: str, where: str = ""
) -> Iterator[Problem]:
    real = table.column_name(column)
    if real and not catalog.columns(tx, table)[real].is_indexed:
        target = f"{quoted(tx, table.schema, table.name)} ({quoted(tx, real)})"
        yield Problem(
            f"{table.label}.{real} has no index, so Upkeep reads the whole table again and again",
            f"run: CREATE INDEX CONCURRENTLY ON {target}{where};",
            "warning",
        )


def unknown_column(table: Table, column: str, known: Iterable[str], fix: str) -> Problem:
    close = difflib.get_close_matches(column, list(known), n=1)
    hint = f" (did you mean {close[0]}?)" if close else ""
    return Problem(f"{table.label} has no column {column}{hint}", fix)


def _value_of(tx: Transaction, query: Query) -> Any:
    """Unknown if it depends on the row, or is wrong in a way that planning will report."""
    try:
        with tx.savepoint():
            return tx.value(query)
    except psycopg.DatabaseError:
        return _UNKNOWN


def _missing_rights(tx: Transaction, table: Table, rights: Iterable[str]) -> Iterator[Problem]:
    role = quoted(tx, tx.value("SELECT current_user"))
    if not catalog.can_use_schema(tx, table):
        grant = f"GRANT USAGE ON SCHEMA {quoted(tx, table.schema)} TO {role};"
        yield Problem(f"The role {role} may not use the schema {table.schema}", f"run: {grant}")
    elif missing := ", ".join(r for r in rights if not catalog.has_right(tx, table, r)):
        grant = f"GRANT {missing} ON {quoted(tx, table.schema, table.name)} TO {role};"
        yield Problem(f"The role {role} lacks {missing} on {table.label}", f"run: {grant}")


def _column_problems(tx: Transaction, table: Table, *, needs_key: bool) -> Iterator[Problem]:
    columns = catalog.columns(tx, table)
    for name, source in table.sources.items():
        if isinstance(source, Expression):
            query = compose("SELECT {} FROM {}", table.read(name), table.sql)
            fix = f"correct it in [{table.setting}]"
            yield from statement_problems(tx, query, f"The SQL for {name}", fix)
        elif source in columns:
            yield from _type_problems(table, name, columns[source])
        elif source:
            yield unknown_column(table, source, columns, _how_to_map(table, name))
    for column in {*table.on_update, *table.not_personal} - set(columns):
        yield unknown_column(table, column, columns, f"correct it in [{table.setting}]")
    key = columns.get(table.column_name("id") or "")
    if needs_key and key and not (key.is_key and key.not_null):
        yield Problem(
            f"{table.label}.{key.name} is not unique and NOT NULL, so it cannot name a row",
            f"name the primary key in [{table.setting}]",
        )


def _how_to_map(table: Table, column: str) -> str:
    if not table.setting.startswith("tables.") or "related" in table.setting:
        return f"correct it in [{table.setting}]"
    return (
        f'set columns.{column} = "its name" in [{table.setting}], '
        f'or, if it is optional, absent = ["{column}"]'
    )


def _type_problems(table: Table, name: str, column: Row) -> Iterator[Problem]:
    kind = table.kinds.get(name, "key")
    if kind != "key" and column.category not in _TYPE_CATEGORIES[kind]:
        yield Problem(
            f"{table.label}.{column.name} is {column.type}, where Upkeep expects {kind}",
            f'give {name} as {{ sql = "..." }} in [{table.setting}], with a conversion',
        )


def _row_security_problems(
    tx: Transaction, table: Table, rights: Iterable[str]
) -> Iterator[Problem]:
    if not catalog.has_row_security(tx, table):
        return
    role = quoted(tx, tx.value("SELECT current_user"))
    fix = (
        "set database.role and database.settings so that the policies admit every row, or run: "
        f"CREATE POLICY upkeep ON {quoted(tx, table.schema, table.name)} TO {role} USING (true);"
    )
    try:
        with tx.savepoint():
            hidden = "SELECT" in rights and catalog.hides_rows(tx, table)
    except (psycopg.ProgrammingError, psycopg.DataError) as error:
        yield Problem(f"A policy on {table.label} fails for {role}: {describe(error)}", fix)
        return
    if hidden or any(catalog.lacks_policy(tx, table, right) for right in rights):
        yield Problem(f"Row-level security keeps rows of {table.label} from {role}", fix)
