"""A rule says which rows, what change, and whom to tell. The runner does the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any, Protocol, Self

from orchestration.audit.actions import Action
from orchestration.audit.events import Event
from orchestration.data_map.along import linked_changes
from orchestration.data_map.archives.holds import protection_through_archives
from orchestration.data_map.changes import Change, Values
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.holds.protection import Protection
from orchestration.database import Queries, Query, Table, Transaction
from orchestration.database.problems import Problem
from orchestration.database.queries import Template, compose, expression, identifier, join, literal
from orchestration.outbox import Message
from orchestration.settings import Settings
from orchestration.settings.durations import format_duration
from orchestration.settings.rule_options import RuleOptions

SQL = Queries(__file__)


@dataclass(slots=True)
class DueRow:
    key: str
    is_late: bool
    due_on: date
    values: Sequence[Any]  # of the rule's `reads`, and then of the fields that its change reads


class Mail(Protocol):
    def messages(
        self, tx: Transaction, rows: Sequence[Mapping[str, Any]], now: datetime
    ) -> list[Message]: ...

    def recipient_id(self, row: Mapping[str, Any]) -> str:
        """What the audit trail keeps in place of the address."""

    def problems(self, tx: Transaction, reads: Sequence[str]) -> list[Problem]: ...


EventMaker = Callable[["Rule", Sequence[DueRow], datetime], list[Event]]


@dataclass(frozen=True, kw_only=True)
class Rule:
    job: str
    action: Action  # what the audit trail says was done to a row
    asset: str
    description: str

    # A row is due when `condition` holds and `clock + period` has passed. Both read `item`.
    clock: Query
    period: timedelta
    condition: Query
    needs: tuple[str, ...] = ()  # optional columns without which it makes no sense
    assumes: Mapping[str, str] = field(default_factory=dict)  # default meanings, with their columns
    computed: Mapping[str, Query] = field(default_factory=dict)  # further columns of `item`
    options: RuleOptions
    until_scrubbed: bool = False  # `item.pending` says that the row or a related one has data left

    change: Change
    related: tuple[Change, ...] = ()
    destroys: bool = False
    bookkeeping: Template | None = None  # run with the change, on {chosen}

    reads: tuple[str, ...] = ()  # the columns that mail and events use
    mail: Mail | None = None
    events: EventMaker
    terms: Mapping[str, object] = field(default_factory=dict)  # further settings that shape it
    entries: tuple[MapEntry, ...] = ()  # of the data map

    @property
    def table(self) -> Table:
        return self.change.table

    @property
    def changes(self) -> tuple[Change, ...]:
        return (*self.related, self.change)

    @property
    def writes_pseudonyms(self) -> bool:
        return any(change.fields_with("pseudonym") for change in self.changes)

    @property
    def in_force(self) -> dict[str, object]:
        options = self.options.model_dump(
            mode="json", include=set(RuleOptions.model_fields), exclude_defaults=True
        )
        own = {"rule": self.description, "table": self.table.label}
        return own | {"period": format_duration(self.period), **options, **self.terms}

    def linked(self, tx: Transaction) -> Self:
        """The same rule, with both ends of each related table's link, as the catalogue has them."""
        related = (each.fitted(tx) for each in linked_changes(tx, self.entries, self.related))
        return replace(self, change=self.change.fitted(tx), related=tuple(related))

    def graph(self, tx: Transaction) -> DataMap:
        """A fault in the map must not stop a rule that destroys nothing."""
        return DataMap.load(tx, self.entries) if self.destroys else DataMap({}, [], [])

    def protection(self, tx: Transaction, settings: Settings) -> Protection:
        labels = [change.table.label for change in self.changes]
        return protection_through_archives(tx, settings, self.entries, labels)

    def rows(self, **more: Query) -> Query:
        """All rows that the rule's filter admits."""
        return self.table.view(expression(self.options.filter), **self.computed, **more)

    def items(self, where: Query | None = None, /, **more: Query) -> Query:
        """The rows as the rule's queries read them."""
        return self.table.view(where, **self._columns, **more)

    def query(self, template: Template, **other: Query) -> Query:
        return template.format(**self._parts | other)

    def columns_of(self, row: DueRow) -> dict[str, Any]:
        return {"key": row.key, **dict(zip(self.reads, row.values, strict=False))}

    def old_values(self, rows: Sequence[DueRow]) -> Values:
        """The query `read_due` brings them along, which saves each batch a second read."""
        places = enumerate(self.change.fields_to_read, start=len(self.reads))
        return {name: {row.key: row.values[place] for row in rows} for place, name in places}

    @cached_property
    def _columns(self) -> dict[str, Query]:
        old = {f"old_{n}": text for n, text in enumerate(self.change.texts_to_read)}
        columns = {
            **self.computed,
            **old,
            "selected": expression(self.options.filter),
            "unscrubbed": self.change.is_unscrubbed,
        }
        if self.until_scrubbed:
            related = (c.link.has_member(c.is_unscrubbed) for c in self.related if c.link)
            columns["pending"] = compose(
                "({})", join(" OR ", [self.change.is_unscrubbed, *related])
            )
        return columns

    @cached_property
    def _parts(self) -> dict[str, Query]:
        old = (identifier("item", f"old_{n}") for n in range(len(self.change.fields_to_read)))
        reads = [*map(self._readable, self.reads), *old]
        timing = {"clock": self.clock, "period": literal(self.period)}
        return timing | {
            "items": self.items(),
            "chosen": self.items(self.table.row_key.matches()),
            "condition": self.condition,
            "is_due": SQL.is_due.format(condition=self.condition, **timing),
            "due_on": SQL.due_on.format(**timing),
            "reads": join("", (compose(", {}", read) for read in reads)),
        }

    def _readable(self, column: str) -> Query:
        if self.table.kinds.get(column) == "timestamptz":
            return SQL.python_time.format(time=identifier("item", column))
        return compose("{}::text", identifier("item", column))


def counting_event(kind: str, count: str, time: str, **more: str) -> EventMaker:
    """One event for each batch, with the number of its rows and the time under these names."""
    return lambda _, rows, now: [Event(kind, {count: len(rows), time: now, **more})]
