"""Spells out what `converted`, `archived` and the like mean in a table, for a person to judge."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from orchestration.common.wording import counted, listed
from orchestration.database import Table, Transaction, catalog
from orchestration.database.queries import compose, identifier, literal
from orchestration.settings.reference import REFERENCE

_STATE_COLUMN = re.compile("status|state|stage|phase|stufe|zustand", re.IGNORECASE)
_WORDS = {
    "converted": "convert|won|customer|gewonnen|kunde",
    "expired": "expired|abgelaufen",
    "running": "running|pending|processing",
    "completed": "complete|done|finished",
    "failed": "fail|error",
    "archived": "archiv",
}


@dataclass(frozen=True)
class AssumedMeaning:
    name: str
    sql: str
    rows: int
    total: int
    rivals: list[str]  # other columns that may say the same

    def __str__(self) -> str:
        rivals = f" Other columns that may say so: {listed(self.rivals)}." if self.rivals else ""
        matches = f"{self.rows:,} of {counted(self.total, 'row')}"
        return f"{self.name} means {self.sql}, which holds for {matches}.{rivals}"


def meanings_of(tx: Transaction, table: Table, reference: str) -> Iterator[AssumedMeaning]:
    for name, test in table.meanings.items():
        count = "SELECT count(*) FILTER (WHERE {}), count(*) FROM {}"
        [(rows, total)] = tx.tuples(compose(count, test, table.sql))
        sql = table.meaning_as_text(name)
        source = REFERENCE[reference].meanings[name][0]
        yield AssumedMeaning(name, sql, rows, total, list(_rivals(tx, table, name, sql, source)))


def _rivals(tx: Transaction, table: Table, meaning: str, sql: str, source: str) -> Iterator[str]:
    words, mapped = _WORDS[meaning], {table.column_name(name) for name in table.sources}
    # A column that Upkeep reads for something else is no rival, unless it is the usual one.
    mapped -= {table.column_name(source)}
    for name, column in catalog.columns(tx, table).items():
        if name in mapped or re.search(rf"\b{re.escape(name)}\b", sql):
            continue
        if _STATE_COLUMN.search(name) and column.category in ("S", "E"):
            count = 'SELECT count(*) FROM {} WHERE {}::text COLLATE "C" ~* {}'
            rows = tx.value(compose(count, table.sql, identifier(name), literal(words)))
            yield f"{name} (reads like it in {counted(rows, 'row')})" if rows else name
        elif _STATE_COLUMN.search(name) or re.search(words, name, re.IGNORECASE):
            yield name
