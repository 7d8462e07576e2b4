"""Fits the application's table to the sweep: which columns it has, and what its filter reads."""

import re
from dataclasses import dataclass, replace
from typing import Self

from orchestration.database import Query, Table, Transaction, catalog
from orchestration.database.problems import is_of_kind
from orchestration.database.queries import expression
from orchestration.settings import Settings
from orchestration.settings.reference import REFERENCE

# A row needs these, so a missing one is reported and not taken for absent.
_NEEDED = ("id", "webhook_url")
_STRINGS = re.compile(r"'(?:[^']|'')*'")
_CLOCK = re.compile(r"\b(now\s*\(|current_(date|time)|localtime|\w+_timestamp\s*\()", re.IGNORECASE)


def dispatch_table(tx: Transaction, settings: Settings) -> Table:
    table, mapping = Table.reference(settings, "dispatch_errors"), settings.tables.dispatch_errors
    on_request = REFERENCE["dispatch_errors"].on_request
    sources = {**table.sources, **{name: mapping.columns.get(name) for name in on_request}}
    table = replace(table, sources=sources, kinds={**table.kinds, **on_request})
    if not (mapping.filter and table.exists(tx)):
        return table
    columns = catalog.columns(tx, table)
    for name in {*table.sources} - {*mapping.columns, *mapping.absent, *_NEEDED, "signing_secret"}:
        fits = name in columns and is_of_kind(columns[name], table.kinds[name])
        sources[name] = name if fits else None
    return replace(table, sources=sources)


@dataclass(frozen=True)
class RowFilter:
    sql: Query
    key_type: Query
    # The columns by which a write can take a row out for good, and not only for a time.
    columns: tuple[str, ...]

    @classmethod
    def of(cls, tx: Transaction, table: Table, text: str) -> Self:
        columns, code = catalog.columns(tx, table), _STRINGS.sub("", text)
        key = columns.get(table.column_name("id") or "")
        read = tuple(
            name
            for name, column in columns.items()
            if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", code, re.IGNORECASE)
            and column is not key
            and not (column.category == "D" and _CLOCK.search(code))
        )
        return cls(expression(text), key.type_sql if key else expression("text"), read)
