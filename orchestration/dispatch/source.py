"""The application's `dispatch_errors` and `events`, as the sweep's queries see them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from orchestration.database import Queries, Query, Table, Transaction
from orchestration.database.problems import (
    Problem,
    index_problems,
    quoted,
    refuse_on_errors,
    require_present,
    statement_problems,
    table_problems,
)
from orchestration.database.queries import Template, compose, literal
from orchestration.errors import MissingTableError
from orchestration.settings import Settings

SQL = Queries(__file__)
JOB = "retry_dispatches"


@dataclass(frozen=True)
class Source:
    settings: Settings
    table: Table
    events: Table | None
    takes_any_bytes: bool  # the database's encoding is SQL_ASCII

    @classmethod
    def find(cls, tx: Transaction, settings: Settings) -> Self:
        settings.require_enabled(JOB)
        table = Table.reference(settings, "dispatch_errors")
        require_present(tx, table)
        if table.declared and not table.exists(tx):
            raise MissingTableError(str(*table_problems(tx, table)))
        events = Table.reference(settings, "events")
        has_events = table.has("event_id") and (events.declared or events.exists(tx))
        return cls(settings, table, events if has_events else None, tx.encoding.name == "SQL_ASCII")

    @classmethod
    def checked(cls, tx: Transaction, settings: Settings) -> Self:
        source = cls.find(tx, settings)
        refuse_on_errors(source.problems(tx))
        return source

    @cached_property
    def _parts(self) -> dict[str, Query]:
        max_age = literal(self.settings.dispatch.max_age)
        targets = self.settings.dispatch.targets
        receivers = {name: each.own_receiver for name, each in targets.items()}
        own = literal(json.dumps(receivers, ensure_ascii=False))
        readable = compose("upkeep.readable" if self.takes_any_bytes else "")
        dispatches = SQL.dispatches.format(
            rows=self.table.view(), max_age=max_age, own_receivers=own, readable=readable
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
        }

    def query(self, template: Template, **more: Query) -> Query:
        return template.format(**self._parts, **more)

    def update(self, template: Template, **values: str) -> Query:
        """An UPDATE that sets reference columns to SQL, in which `{column}` reads one."""
        columns = {name: self.table.read(name) for name in self.table.sources}
        assignments = self.table.writable(
            **{name: compose(sql, **columns) for name, sql in values.items()}
        )
        return self.query(template, assignments=self.table.set_clause(assignments))

    def problems(self, tx: Transaction) -> list[Problem]:
        problems = table_problems(tx, self.table, "SELECT", "UPDATE")
        if self.events:
            problems += table_problems(tx, self.events)
        return problems or list(self._statement_problems(tx))

    def _statement_problems(self, tx: Transaction) -> Iterator[Problem]:
        fix = "check [tables.dispatch_errors] and [tables.events]"
        read = self.query(SQL.read)
        yield from statement_problems(tx, read, "Reading dispatches", fix, ids=[], inline=0)
        write = self.update(
            SQL.touch, attempt_count="1", resolved_at="now()", next_retry_at="now()"
        )
        yield from statement_problems(tx, write, "Storing results", fix, ids=[])
        resolved_at = quoted(tx, self.table.column_name("resolved_at") or "")
        yield from index_problems(tx, self.table, "next_retry_at", f" WHERE {resolved_at} IS NULL")
        yield from index_problems(tx, self.table, "created_at")
