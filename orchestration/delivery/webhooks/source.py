"""The application's `dispatch_errors` and `events`, as the sweep's queries see them."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from orchestration.common.errors import MissingTableError
from orchestration.database import Queries, Query, Table, Transaction
from orchestration.database.problems import require_present, table_problems
from orchestration.database.queries import Template, compose, identifier, join, literal
from orchestration.delivery.webhooks.queue_table import RowFilter, dispatch_table
from orchestration.settings import Settings
from orchestration.settings.tables import DispatchMapping

SQL = Queries(__file__)
STATES = Queries(__file__, "states.sql")
JOB = "retry_dispatches"
_STATE = ("attempt_count", "last_attempt_at", "http_status", "next_retry_at", "resolved_at")


@dataclass(frozen=True)
class Source:
    settings: Settings
    table: Table
    events: Table | None
    filter: RowFilter | None
    takes_any_bytes: bool  # the database's encoding is SQL_ASCII

    @classmethod
    def find(cls, tx: Transaction, settings: Settings) -> Self:
        settings.require_enabled(JOB)
        table = dispatch_table(tx, settings)
        require_present(tx, table)
        if table.declared and not table.exists(tx):
            raise MissingTableError(str(*table_problems(tx, table)))
        events = Table.reference(settings, "events")
        reads_events = table.has("event_id") and not table.has("payload")
        has_events = reads_events and (events.declared or events.exists(tx))
        text = settings.tables.dispatch_errors.filter
        chosen = RowFilter.of(tx, table, text) if text else None
        takes_any_bytes = tx.encoding.name == "SQL_ASCII"
        return cls(settings, table, events if has_events else None, chosen, takes_any_bytes)

    @property
    def mapping(self) -> DispatchMapping:
        return self.settings.tables.dispatch_errors

    @property
    def kept_by_upkeep(self) -> list[str]:
        """The reference columns that are written to `upkeep.dispatch_states`."""
        return [name for name in _STATE if self.filter and not self.table.column_name(name)]

    def read_by_filter(self, outcome: dict[str, str]) -> list[str]:
        return [name for name in outcome if self.filter and name in self.filter.columns]

    @cached_property
    def rows(self) -> Query:
        """All rows, under the reference names, wherever their state is kept."""
        if not self.filter:
            return self.table.view(is_inside=compose("true"))
        columns = {name: identifier("mapped", name) for name in [*self.table.sources, "is_inside"]}
        if self.table.column_name("resolved_at"):
            columns["resolved_at"] = compose("nullif(mapped.resolved_at, left_with_resolved_at)")
        for name in {*self.kept_by_upkeep, "resolved_at"}:  # see RowWriter.cancelled
            columns[name] = compose("coalesce({}, {})", identifier("state", name), columns[name])
        if not self.table.has("target_workflow"):
            columns["target_workflow"] = compose("{}::text", literal(self.table.name))
        named = (compose("{} AS {}", value, identifier(name)) for name, value in columns.items())
        view = self.table.view(is_inside=self.filter.sql)
        return STATES.with_states.format(columns=join(", ", named), rows=view)

    @cached_property
    def _parts(self) -> dict[str, Query]:
        max_age = literal(self.settings.dispatch.max_age)
        targets = self.settings.dispatch.targets
        receivers = {name: each.own_receiver for name, each in targets.items()}
        own = literal(json.dumps(receivers, ensure_ascii=False))
        readable = compose("upkeep.readable" if self.takes_any_bytes else "")
        dispatches = SQL.dispatches.format(
            rows=self.rows, max_age=max_age, own_receivers=own, readable=readable
        )
        events = SQL.join_events.format(events=self.events.view()) if self.events else SQL.no_events
        return {
            "dispatches": dispatches,
            "events": events,
            "readable": readable,
            "is_garbled": SQL.is_garbled if self.takes_any_bytes else compose("false"),
            "table": self.table.sql,
            "key": self.table.key,
            "is_due": SQL.is_due,
            "has_no_entry": SQL.has_no_entry,
            "is_new": SQL.is_new.format(is_due=SQL.is_due, has_no_entry=SQL.has_no_entry),
            **self._parts_of_filter(),
        }

    def _parts_of_filter(self) -> dict[str, Query]:
        if not self.filter:
            return {"taken_out": STATES.none_taken_out}
        pairs = (
            compose("{}, {}", literal(name), identifier(name))
            for name in self.read_by_filter(self.mapping.on_dead)
        )
        parts = {
            "filter": self.filter.sql,
            "key_type": self.filter.key_type,
            "dead_columns": compose("jsonb_build_object({})", join(", ", pairs)),
        }
        taken_out = STATES.taken_out.format(table=self.table.sql, key=self.table.key, **parts)
        return {**parts, "taken_out": taken_out}

    def query(self, template: Template, **more: Query) -> Query:
        return template.format(**self._parts, **more)
