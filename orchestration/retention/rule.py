"""A rule says which rows, what change, and whom to tell. The runner does the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

from orchestration.audit.events import Event
from orchestration.database import Queries, Query, Row, Table
from orchestration.database.queries import Template, compose, identifier, join, literal
from orchestration.retention.mail import LeadMail
from orchestration.retention.steps import Step, Values
from orchestration.settings.durations import format_duration

SQL = Queries(__file__)


@dataclass(frozen=True, kw_only=True)
class Rule:
    job: str
    action: str  # what the audit trail says was done to a row
    asset: str
    follows: str  # the asset before it in a row's life
    description: str

    # A row is due when `condition` holds and `clock + period` has passed. Both read `item`.
    clock: Query
    period: timedelta
    condition: Query
    needs: tuple[str, ...] = ()  # optional columns without which it makes no sense
    computed: Mapping[str, Query] = field(default_factory=dict)  # further columns of `item`

    change: Step
    related: tuple[Step, ...] = ()
    destroys: bool = False
    bookkeeping: Template | None = None  # run with the change, on `item` and %(keys)s

    reads: tuple[str, ...] = ()  # the columns that mail and events use
    mail: LeadMail | None = None
    events: Callable[[Sequence[Row], datetime], list[Event]]
    terms: Mapping[str, object] = field(default_factory=dict)  # further settings that shape it

    @property
    def table(self) -> Table:
        return self.change.table

    @property
    def steps(self) -> tuple[Step, ...]:
        return (*self.related, self.change)

    @property
    def in_force(self) -> dict[str, object]:
        period = format_duration(self.period)
        return {"rule": self.description, "table": self.table.label, "period": period, **self.terms}

    def query(self, template: Template) -> Query:
        return template.format(**self._parts)

    def originals_in(self, rows: Sequence[Row]) -> Values:
        """The query `read_due` brings them along, which saves each batch a second read."""
        return {
            column: {row.key: getattr(row, name) for row in rows}
            for column, name in self._originals.items()
        }

    @property
    def _originals(self) -> dict[str, str]:
        return {column: f"original_{n}" for n, column in enumerate(self.change.pseudonym_columns)}

    @cached_property
    def _parts(self) -> dict[str, Query]:
        reads = [
            compose(", {} AS {}", self._readable(name), identifier(name)) for name in self.reads
        ]
        originals = {
            name: compose("{}::text", identifier(column))
            for column, name in self._originals.items()
        }
        reads += [compose(", {}", identifier("item", name)) for name in originals]
        period = literal(self.period)
        return {
            "items": self.table.view(
                **self.computed, **originals, unscrubbed=self.change.unscrubbed()
            ),
            "clock": self.clock,
            "period": period,
            "is_due": SQL.is_due.format(condition=self.condition, clock=self.clock, period=period),
            "reads": join("", reads),
        }

    def _readable(self, column: str) -> Query:
        if self.table.kinds[column] == "timestamptz":
            return SQL.python_time.format(time=identifier("item", column))
        return compose("{}::text", identifier("item", column))
