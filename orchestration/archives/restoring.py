"""Puts archived rows back into their tables."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestration.archives.files import KEY, PEOPLE, ArchivedRow, ArchiveFile, ArchiveFolder
from orchestration.archives.writing import PORTABLE_TEXT
from orchestration.audit import Actor, record
from orchestration.database import Table, Transaction, catalog
from orchestration.database.isolation import isolate_refusals
from orchestration.database.problems import refuse_on_errors, table_problems
from orchestration.database.queries import compose, identifier, join, literal
from orchestration.errors import ConflictError
from orchestration.redaction import describe

_INSERT = """INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE
SELECT {} FROM json_array_elements(%(rows)s::json) AS archived
ON CONFLICT DO NOTHING"""


@dataclass
class RestoreReport:
    """Numbers of rows, by table."""

    restored: Counter[str] = field(default_factory=Counter)
    already_there: Counter[str] = field(default_factory=Counter)
    refused: Counter[str] = field(default_factory=Counter)
    reasons: set[str] = field(default_factory=set)


def in_restoring_order(files: Sequence[ArchiveFile]) -> list[ArchiveFile]:
    """The reverse of their deletion: parents before children, and a row's newest copy first."""
    return sorted(files, key=lambda file: (file.written_at, file.batch, file.order), reverse=True)


def restore_file(
    tx: Transaction, actor: Actor, folder: ArchiveFolder, file: ArchiveFile, report: RestoreReport
) -> None:
    table, rows = file.table, folder.read(file.path)
    refuse_on_errors(table_problems(tx, table, "SELECT", "INSERT"))
    tx.configure(**PORTABLE_TEXT)
    columns = catalog.columns(tx, table)
    names = [name for name in rows[0] if name not in (KEY, PEOPLE)]
    if gone := [name for name in names if name not in columns]:
        raise ConflictError(f"{table.label} no longer has the archived column {gone[0]}")
    kept = [columns[name] for name in names if not columns[name].is_generated]
    absent = _absent(tx, table, kept, rows)
    values = [compose("CAST(archived ->> {} AS {})", literal(c.name), c.type_sql) for c in kept]
    insert = compose(
        _INSERT, table.sql, join(", ", (identifier(c.name) for c in kept)), join(", ", values)
    )
    counts: list[int] = []
    refusals = isolate_refusals(
        tx, absent, lambda some: counts.append(tx.run(insert, rows=json.dumps(some)))
    )
    report.restored[table.label] += sum(counts)
    report.refused[table.label] += len(refusals)
    report.already_there[table.label] += len(rows) - len(refusals) - sum(counts)
    report.reasons.update(describe(error) for _, error in refusals)
    if sum(counts):
        details = {"rule": folder.job, "archived_at": file.written_at, "rows": sum(counts)}
        record(tx, actor, "restored", table=table.label, details=details)


def _absent(
    tx: Transaction, table: Table, columns: list[catalog.Column], rows: list[ArchivedRow]
) -> list[ArchivedRow]:
    """In a table with no unique key, only an equal row shows that one was restored before."""
    if catalog.unique_keys(tx, table):
        return rows
    whole = join(", ", (compose("{}::text", identifier(column.name)) for column in columns))
    query = """SELECT place FROM jsonb_array_elements(%(rows)s::jsonb)
                   WITH ORDINALITY archived (content, place)
               WHERE NOT EXISTS (SELECT FROM {} WHERE to_jsonb(ARRAY[{}]) = archived.content)"""
    given = json.dumps([[row[column.name] for column in columns] for row in rows])
    return [rows[place - 1] for place in tx.column(compose(query, table.sql, whole), rows=given)]
