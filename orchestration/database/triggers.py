"""The tables that a write reaches through triggers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from orchestration.database.catalog import SQL, about
from orchestration.database.connection import Transaction
from orchestration.database.tables import Table

_NAME = r'(?:"(?:[^"]|"")+"|\w+)'
_WRITE = re.compile(
    rf"\b(INSERT)\s+INTO\s+(?:({_NAME})\.)?({_NAME})"
    rf"|\b(UPDATE)\s+(?:ONLY\s+)?(?:({_NAME})\.)?({_NAME})"
    rf"|\b(DELETE)\s+FROM\s+(?:ONLY\s+)?(?:({_NAME})\.)?({_NAME})",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Trigger:
    name: str
    source: str
    has_own_rights: bool


@dataclass(frozen=True)
class TriggeredWrite:
    table: Table
    command: str
    trigger: str
    needs_our_rights: bool


def triggered_writes(tx: Transaction, table: Table, command: str) -> list[TriggeredWrite]:
    """Read from the trigger functions' text. Names that they build at run time are missed."""
    writes = [TriggeredWrite(table, command, "", needs_our_rights=True)]
    seen = {(table.label, command)}
    for cause in writes:
        query = about(SQL.triggers)
        for trigger in tx.fetch(_Trigger, query, **cause.table.place, command=cause.command):
            for target, how in _writes_in(tx, trigger.source):
                if (target.label, how) not in seen:
                    seen.add((target.label, how))
                    as_us = cause.needs_our_rights and not trigger.has_own_rights
                    writes.append(TriggeredWrite(target, how, trigger.name, as_us))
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


def _writes_in(tx: Transaction, source: str) -> Iterator[tuple[Table, str]]:
    for match in _WRITE.finditer(source):
        start = next(group for group in (1, 4, 7) if match[group])
        command, schema, name = match.group(start, start + 1, start + 2)
        found = tx.tuples(SQL.tables_called, schema=schema and _plain(schema), name=_plain(name))
        yield from ((Table.named(*place), command.upper()) for place in found)


def _plain(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name.lower()
