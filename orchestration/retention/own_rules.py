"""A user's `[rules.NAME]` as a rule, with its mail and its check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from orchestration.audit.actions import Action
from orchestration.common.errors import UsageError
from orchestration.data_map.changes import Change
from orchestration.data_map.entries import personal_in_map
from orchestration.database import Queries, Query, Table, Transaction
from orchestration.database.problems import Problem
from orchestration.database.queries import compose, expression, identifier, literal
from orchestration.outbox import Message
from orchestration.outbox.templates import Rendered, Templates
from orchestration.retention.rule import Rule, counting_event
from orchestration.retention.times import times_of
from orchestration.settings import Settings
from orchestration.settings.durations import format_duration
from orchestration.settings.tables import Expression, Notification, OwnRule

SQL = Queries(__file__)
_DONE: dict[str, Action] = {"scrub": "scrubbed", "update": "updated", "delete": "deleted"}


def own_rule(settings: Settings, name: str, given: OwnRule) -> Rule:
    table = Table.own(f"rules.{name}", given, counts_from=given.counts_from)
    scrubs, action = given.action == "scrub", _DONE[given.action]
    personal = dict(given.personal) or (personal_in_map(settings, table) if scrubs else {})
    change = Change(table, deletes=given.action == "delete", personal=personal, set=given.set)
    for_mail = _columns_for(given.notify) if given.notify else {}
    return Rule(
        job=name,
        action=action,
        asset=f"{name}_rows",
        description=given.description
        or f"Rows of {table.label} are {action} after {format_duration(given.period)}.",
        clock=compose("item.counts_from"),
        period=given.period,
        condition=compose("item.pending" if scrubs else "true"),
        until_scrubbed=scrubs,
        computed=times_of(settings, given, table, "counts_from") | for_mail,
        options=given,
        change=change,
        related=Change.related(table, given.related),
        destroys=True,
        reads=tuple(for_mail),
        mail=_Mail(settings, table, given.notify) if given.notify else None,
        events=counting_event("RuleApplied", "rowCount", "processedAt", rule=name),
        terms=given.model_dump(
            mode="json", exclude_defaults=True, exclude={"table": True, "notify": {"to"}}
        ),
    )


def _columns_for(notify: Notification) -> dict[str, Query]:
    if isinstance(notify.to, Expression):
        recipient = expression(notify.to.sql)
    else:
        recipient = literal(notify.to) if "@" in notify.to else identifier(notify.to)
    columns = {f"mail_{n}": identifier(name) for n, name in enumerate(notify.columns)}
    return {"mail_to": recipient, **columns}


@dataclass(frozen=True)
class _Mail:
    settings: Settings
    table: Table
    given: Notification

    def messages(
        self, tx: Transaction, rows: Sequence[Mapping[str, Any]], now: datetime
    ) -> list[Message]:
        return [
            Message(
                "mail",
                self.given.template,
                **vars(self._render(row)),
                recipient=(row["mail_to"] or "").strip(),
                recipient_id=self.recipient_id(row),
                about_table=self.table.label,
                about_key=row["key"],
            )
            for row in rows
        ]

    def recipient_id(self, row: Mapping[str, Any]) -> str:
        return f"{self.table.setting}.notify" if row["mail_to"] else "nobody"

    def problems(self, tx: Transaction, reads: Sequence[str]) -> list[Problem]:
        try:
            self._render({"key": "1", **dict.fromkeys(reads)})
        except UsageError as error:
            return [Problem(str(error), "correct the file in the folder outbox.templates")]
        return []

    @cached_property
    def _templates(self) -> Templates:
        return Templates(self.settings)

    def _render(self, row: Mapping[str, Any]) -> Rendered:
        columns = {name: row[f"mail_{n}"] for n, name in enumerate(self.given.columns)}
        return self._templates.render(self.given.template, key=row["key"], row=columns)
