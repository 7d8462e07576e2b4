"""What a step has to say: one sentence, counts and tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from orchestration.common.redaction import one_line
from orchestration.common.wording import listed

_MOST_IDS = 50
_MOST_TABLE_ROWS = 200
_MOST_IN_JSON = 1000

TableRows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Summary:
    line: str
    counts: Mapping[str, int] = field(default_factory=dict)
    tables: Mapping[str, TableRows] = field(default_factory=dict)
    details: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    in_force: Mapping[str, object] = field(default_factory=dict)
    # Names to show in place of the JSON's keys, which programs rely on and so cannot change.
    labels: Mapping[str, str] = field(default_factory=dict)
    totals: Mapping[str, int] = field(default_factory=dict)  # full lengths of lists that were cut
    log_prefix: str = ""
    failure: str | None = None  # the run did what it could, and then fails with this
    idle: bool = False
    caught_up: bool = True  # neither a limit nor a past day made it leave work

    @property
    def as_json(self) -> dict[str, Any]:
        return {
            "summary": self.log_prefix + self.line,
            **self.counts,
            **self.details,
            **self.links,
            **{name: rows[:_MOST_IN_JSON] for name, rows in self.tables.items()},
            **({"cut_from": cut} if (cut := self._longer_than(_MOST_IN_JSON)) else {}),
        }

    @property
    def shows_part(self) -> bool:
        """Whether the run's page leaves out some ids."""
        return "ids" in self._longer_than(_MOST_IDS) or bool(self._longer_than(_MOST_TABLE_ROWS))

    def _longer_than(self, most: int) -> dict[str, int]:
        lists = {**self.tables, "ids": self.details.get("ids", ())}
        lengths = {name: self.totals.get(name, len(items)) for name, items in lists.items()}
        return {name: n for name, n in lengths.items() if n > min(most, len(lists[name]))}

    @property
    def metadata(self) -> dict[str, Any]:
        counts = {self.labels.get(name, name): count for name, count in self.counts.items()}
        tables = {
            name: table(rows, self.totals.get(name)) for name, rows in self.tables.items() if rows
        }
        details = {
            name: _text(name, value, self.totals.get(name))
            for name, value in self.details.items()
            if value
        }
        links = {name: dg.MetadataValue.url(link) for name, link in self.links.items()}
        return {**links, **counts, **details, **tables}


def totals(counts: Counter[tuple[str, str]], outcomes: Sequence[str]) -> dict[str, int]:
    """From counts by group and outcome."""
    return {name: sum(n for (_, how), n in counts.items() if how == name) for name in outcomes}


def by_group(counts: Counter[tuple[str, str]], outcomes: Sequence[str], heading: str) -> TableRows:
    return [
        {heading: group} | {outcome: counts[group, outcome] for outcome in outcomes}
        for group in sorted({group for group, _ in counts})
    ]


def table(rows: TableRows, total: int | None = None) -> dg.TableMetadataValue:
    shown = [
        {name: cell if isinstance(cell, int) else one_line(cell) for name, cell in row.items()}
        for row in rows[:_MOST_TABLE_ROWS]
    ]
    columns = [
        dg.TableColumn(name, "int" if isinstance(cell, int) else "string")
        for name, cell in shown[0].items()
    ]
    if (left_out := (total or len(rows)) - len(shown)) > 0:
        shown.append({**dict.fromkeys(shown[0], ""), columns[0].name: f"and {left_out:,} more"})
    return dg.MetadataValue.table(list(map(dg.TableRecord, shown)), dg.TableSchema(columns))


def _text(name: str, value: str | Sequence[str], total: int | None) -> str:
    if isinstance(value, str):
        return value
    return listed(value, _MOST_IDS, total=total) if name == "ids" else " ".join(value)
