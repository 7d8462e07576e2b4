"""Checks on what waits to be sent, and on what could not be."""

from dataclasses import replace
from functools import partial

from orchestration.audit.checks import Check, CheckContext, Finding, rows_of
from orchestration.database import Queries, Transaction
from orchestration.database.problems import refuse_on_errors, table_problems
from orchestration.database.queries import Template, compose
from orchestration.delivery.webhooks.source import Source
from orchestration.outbox.messages import channels_that_are_set

SQL = Queries(__file__, "queues.sql")


def queue_checks() -> list[Check]:
    return [
        Check(
            "no_dispatch_is_overdue",
            "dispatch_errors",
            "ERROR",
            "No dispatch has been due for longer than checks.dispatch_slack.",
            partial(_in_dispatches, SQL.dispatch_overdue),
            "retry_dispatches",
        ),
        Check(
            "every_exhausted_dispatch_has_a_dead_letter",
            "dispatch_errors",
            "ERROR",
            "No dispatch has run out of attempts without an entry in the dead letter queue.",
            partial(_in_dispatches, SQL.exhausted_without_entry),
            "retry_dispatches",
        ),
        Check(
            "outbox_is_moving",
            "outbox",
            "ERROR",
            "No message has been waiting for longer than checks.outbox_slack.",
            partial(_in_outbox, SQL.outbox_stuck),
        ),
        Check(
            "every_message_has_a_channel_and_a_recipient",
            "outbox",
            "WARN",
            "No message is held back for want of a channel or a recipient.",
            partial(_in_outbox, SQL.unsendable),
        ),
        Check(
            "no_file_waits_for_removal",
            "audit_trail",
            "ERROR",
            "No file of a row that has gone has been waiting for longer than checks.outbox_slack.",
            rows_of(SQL.files_waiting),
        ),
        Check(
            "no_dead_letter_is_neglected",
            "dead_letters",
            "WARN",
            "No dead letter has been open for longer than checks.dead_letter_slack.",
            rows_of(SQL.neglected_dead_letters),
        ),
    ]


def _in_outbox(query: Template, context: CheckContext) -> Finding:
    return context.find(query, channels=channels_that_are_set(context.settings))


def _in_dispatches(query: Template, context: CheckContext) -> Finding:
    source = Source.find(context.tx, context.settings)
    refuse_on_errors(table_problems(context.tx, source.table))
    if source.table.has("created_at"):
        return context.find(query.format(rows=source.rows, undated=compose("'-infinity'")))

    # The table does not say how long a row has been there, so the check notes when it saw it.
    def note_undated(tx: Transaction) -> None:
        tx.run(SQL.note_undated.format(rows=source.rows))

    found = context.find(query.format(rows=source.rows, undated=SQL.first_seen))
    return replace(found, remember=note_undated)
