"""Finds where a table does not fit what a job needs of it. Nothing here writes."""

import difflib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import psycopg

from orchestration.common.errors import NotApplicableError, UpkeepError
from orchestration.common.redaction import describe
from orchestration.common.wording import listed
from orchestration.database import catalog
from orchestration.database.connection import Transaction
from orchestration.database.queries import Query, compose, join
from orchestration.database.tables import Table
from orchestration.database.triggers import triggered_writes
from orchestration.settings.tables import Expression

_TYPE_CATEGORIES = {"text": "SE", "integer": "N", "boolean": "B", "timestamptz": "D", "jsonb": "US"}
_NOT_TABLES = {"v": "a view", "m": "a materialized view", "f": "a foreign table"}


@dataclass(frozen=True)
class Problem:
    text: str
    fix: str
    severity: Literal["error", "warning"] = "error"
    grant: str = ""  # the statement that fixes it, if it is a missing right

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
    return ".".join(tx.remembered(("quoted", names), lambda: tx.column(quote, names=list(names))))


def table_problems(
    tx: Transaction, table: Table, *rights: str, written: Iterable[str] = ()
) -> list[Problem]:
    """Each step presumes that the ones before it found nothing."""
    if not table.exists(tx):
        return [Problem(f"There is no table {table.label}", f"correct {table.setting}.table")]
    rights = rights or ("SELECT",)
    return (
        list(missing_rights(tx, table, rights, written))
        or list(_column_problems(tx, table))
        or list(_row_security_problems(tx, table, rights))
        or list(_target_problems(tx, table, rights))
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


def index_problems(
    tx: Transaction, table: Table, column: str, where: str = ""
) -> Iterator[Problem]:
    real = table.column_name(column)
    return missing_index(tx, table, [real] if real else [], where)


def missing_index(
    tx: Transaction, table: Table, names: Sequence[str], where: str = ""
) -> Iterator[Problem]:
    """Unless an index begins with one of these columns."""
    columns = catalog.columns(tx, table)
    if names and {*names} <= {*columns} and not any(columns[name].is_indexed for name in names):
        parts = ", ".join(quoted(tx, name) for name in names)
        yield Problem(
            f"{table.label}.{', '.join(names)} has no index, "
            "so Upkeep reads the whole table again and again",
            f"run: CREATE INDEX CONCURRENTLY ON {quoted(tx, table.schema, table.name)} "
            f"({parts}){where};",
            "warning",
        )


def unknown_column(table: Table, column: str, known: Iterable[str], fix: str) -> Problem:
    close = difflib.get_close_matches(column, list(known), n=1)
    hint = f" (did you mean {close[0]}?)" if close else ""
    return Problem(f"{table.label} has no column {column}{hint}", fix)


def missing_rights(
    tx: Transaction, table: Table, rights: Iterable[str], written: Iterable[str] = ()
) -> Iterator[Problem]:
    """`written` are the columns that an update sets."""

    def lacking(what: str, where: str) -> Problem:
        role = _role(tx)
        grant = f"GRANT {what} ON {where} TO {role};"
        return Problem(f"The role {role} lacks {what} on {where}", f"run: {grant}", grant=grant)

    if not catalog.can_use_schema(tx, table):
        yield lacking("USAGE", f"SCHEMA {quoted(tx, table.schema)}")
    rights, written = list(rights), list(written)
    missing = [right for right in rights if not catalog.has_right(tx, table, right)]
    if columns := catalog.columns_without_right(tx, table, "UPDATE", written):
        missing = [right for right in missing if right != "UPDATE"]
        missing.append(f"UPDATE ({', '.join(quoted(tx, column) for column in columns)})")
    if missing:
        yield lacking(", ".join(missing), quoted(tx, table.schema, table.name))
    if "INSERT" in rights:
        for sequence in catalog.unusable_sequences(tx, table):
            yield lacking("USAGE", f"SEQUENCE {sequence}")


def rights_that_triggers_lack(tx: Transaction, table: Table, command: str) -> Iterator[Problem]:
    """Only warnings: a trigger may never take the branch that needs the right."""
    for write in triggered_writes(tx, table, command):
        if write.needs_our_rights:
            rights = ["INSERT"] if write.command == "INSERT" else ["SELECT", write.command]
            for problem in missing_rights(tx, write.table, rights):
                text = f"{problem.text}, which the trigger {write.trigger} needs"
                yield replace(problem, text=text, severity="warning")


def _role(tx: Transaction) -> str:
    return quoted(tx, tx.remembered("role", lambda: tx.value("SELECT current_user")))


def _column_problems(tx: Transaction, table: Table) -> Iterator[Problem]:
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
    for column in sorted(
        {*table.on_update, *table.not_personal, *table.compound_key} - set(columns)
    ):
        yield unknown_column(table, column, columns, f"correct it in [{table.setting}]")


def _target_problems(tx: Transaction, table: Table, rights: Collection[str]) -> Iterator[Problem]:
    """Whether a statement would change exactly the rows that its keys name."""
    if "UPDATE" not in rights and "DELETE" not in rights:
        return
    relation = catalog.relation(tx, table)
    if kind := _NOT_TABLES.get(relation.kind):
        yield Problem(
            f"{table.label} is {kind}, so Upkeep cannot tell which rows a change would reach",
            f"name the table behind it in [{table.setting}]",
        )
    elif "UPDATE" in rights and not table.key_is_shared:
        yield from key_problems(tx, table)


def key_problems(tx: Transaction, table: Table) -> Iterator[Problem]:
    relation, columns, key = (
        catalog.relation(tx, table),
        catalog.columns(tx, table),
        table.key_columns,
    )
    name, is_partitioned = f"{table.label}.{', '.join(key)}", relation.kind == "p"
    is_unique = any(set(unique) <= set(key) for unique in catalog.unique_keys(tx, table))
    name_it = f"name the primary key in [{table.setting}]"
    if is_partitioned and table.only:
        yield Problem(f"{table.label} has rows only in its partitions", "remove `only`")
    elif not all(columns[part].not_null for part in key) or not (is_unique or is_partitioned):
        yield Problem(f"{name} is not unique and NOT NULL, so it cannot name a row", name_it)
    elif is_partitioned and not is_unique and _key_repeats(tx, table):
        yield Problem(f"{name} has the same value in several rows of its partitions", name_it)
    elif relation.children and not (is_partitioned or table.only) and _key_repeats(tx, table):
        yield Problem(
            f"{name} has the same value in several rows, counting those that inherit from it "
            f"({listed(relation.children)})",
            f"set only = true in [{table.setting}], and list those tables by themselves",
        )


def _key_repeats(tx: Transaction, table: Table) -> bool:
    query = "SELECT true FROM {} GROUP BY {} HAVING count(*) > 1 LIMIT 1"
    return bool(tx.value(compose(query, table.sql, join(", ", table.row_key.parts))))


def _how_to_map(table: Table, column: str) -> str:
    if not table.setting.startswith("tables.") or "related" in table.setting:
        return f"correct it in [{table.setting}]"
    return (
        f'set columns.{column} = "its name" in [{table.setting}], '
        f'or, if it is optional, absent = ["{column}"]'
    )


def is_of_kind(column: catalog.Column, kind: str) -> bool:
    return kind == "key" or column.category in _TYPE_CATEGORIES[kind]


def _type_problems(table: Table, name: str, column: catalog.Column) -> Iterator[Problem]:
    kind = table.kinds.get(name, "key")
    if not is_of_kind(column, kind):
        yield Problem(
            f"{table.label}.{column.name} is {column.type}, where Upkeep expects {kind}",
            f'give {name} as {{ sql = "..." }} in [{table.setting}], with a conversion',
        )


def _row_security_problems(
    tx: Transaction, table: Table, rights: Iterable[str]
) -> Iterator[Problem]:
    if not catalog.has_row_security(tx, table):
        return
    role = _role(tx)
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
