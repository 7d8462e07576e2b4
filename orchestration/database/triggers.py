"""The tables that a write reaches through triggers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from orchestration.database.catalog import SQL, rows_about
from orchestration.database.connection import Transaction
from orchestration.database.function_text import read_function
from orchestration.database.tables import Table


@dataclass(frozen=True)
class TriggeredWrite:
    table: Table
    command: str
    trigger: str
    needs_our_rights: bool


def has_triggers(tx: Transaction, table: Table, command: str) -> bool:
    return bool(rows_about(tx, SQL.triggers, table, command=command))


def triggered_writes(tx: Transaction, table: Table, command: str) -> list[TriggeredWrite]:
    """What the functions may write, by their text. Only `observed_writes` sees what they do."""
    writes = [TriggeredWrite(table, command, "", needs_our_rights=True)]
    seen = {(table.label, command)}
    for cause in writes:
        triggers = rows_about(tx, SQL.triggers, cause.table, command=cause.command)
        for name, function in triggers:
            for target, how, as_us in _writes_of(tx, function, cause.needs_our_rights):
                if (target.label, how) not in seen:
                    seen.add((target.label, how))
                    writes.append(TriggeredWrite(target, how, name, as_us))
    return writes[1:]


@contextmanager
def observed_writes(tx: Transaction) -> Iterator[dict[str, bool]]:
    """Filled on leaving: each table that was written meanwhile, and whether it gained rows."""

    def counts() -> dict[str, tuple[int, int]]:
        rows = tx.tuples(SQL.rows_written)
        return {Table.named(schema, name).label: (new, old) for schema, name, new, old in rows}

    before, written = counts(), dict[str, bool]()
    yield written
    for label, after in counts().items():
        if after != before.get(label):
            written[label] = after[0] > before.get(label, (0, 0))[0]


def _writes_of(tx: Transaction, oid: int, as_us: bool) -> Iterator[tuple[Table, str, bool]]:
    """What a function writes, and what the functions that it calls write."""
    functions = [(row, as_us) for row in tx.tuples(SQL.functions, oid=oid, names=[])]
    for (_, source, has_own_rights), is_called_as_us in functions:
        text, as_us = read_function(source), is_called_as_us and not has_own_rights
        for command, schema, name in text.writes:
            for place in tx.tuples(SQL.tables_called, schema=schema, name=name):
                yield Table.named(*place), command, as_us
        known = {row[0] for row, _ in functions}
        called = tx.tuples(SQL.functions, oid=None, names=text.calls)
        functions += [(row, as_us) for row in called if row[0] not in known]
