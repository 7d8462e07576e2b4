"""What a run has to say for itself."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from orchestration.redaction import one_line

_MOST_TABLE_ROWS = 200

Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Summary:
    line: str
    counts: Mapping[str, int] = field(default_factory=dict)
    tables: Mapping[str, Rows] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    in_force: Mapping[str, object] = field(default_factory=dict)
    failure: str | None = None  # the run did what it could, and then fails with this
    idle: bool = False

    @property
    def metadata(self) -> dict[str, Any]:
        tables = {name: markdown_table(rows) for name, rows in self.tables.items() if rows}
        return {**self.counts, **tables}


def totals(counts: Counter[tuple[str, str]], outcomes: Sequence[str]) -> dict[str, int]:
    """From counts by group and outcome."""
    return {name: sum(n for (_, how), n in counts.items() if how == name) for name in outcomes}


def by_group(counts: Counter[tuple[str, str]], outcomes: Sequence[str], heading: str) -> Rows:
    return [
        {heading: group} | {outcome: counts[group, outcome] for outcome in outcomes}
        for group in sorted({group for group, _ in counts})
    ]


def markdown_table(rows: Rows) -> dg.MetadataValue[str]:
    def line(cells: Any) -> str:
        escaped = (re.sub(r"([\\`*_\[\]<>|!~&:@])", r"\\\1", one_line(cell)) for cell in cells)
        return f"| {' | '.join(escaped)} |"

    shown = rows[:_MOST_TABLE_ROWS]
    lines = [line(rows[0]), "|" + "---|" * len(rows[0]), *(line(row.values()) for row in shown)]
    if len(rows) > len(shown):
        lines.append(f"\nand {len(rows) - len(shown)} more")
    return dg.MetadataValue.md("\n".join(lines))
