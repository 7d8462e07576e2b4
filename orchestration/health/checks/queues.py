"""Checks on what waits to be sent, and on what could not be."""

from dataclasses import replace

from orchestration.audit.checks import CheckContext, Checks, Finding
from orchestration.database import Transaction
from orchestration.database.problems import refuse_on_errors, table_problems
from orchestration.database.queries import compose
from orchestration.delivery.webhooks.source import Source
from orchestration.outbox.messages import channels_that_are_set

DISPATCHES = Checks("dispatch_errors", "retry_dispatches")
OUTBOX = Checks("outbox")
DEAD_LETTERS = Checks("dead_letters")

_FIRST_SEEN = """
(SELECT first_seen_at FROM upkeep.undated_dispatches
 WHERE dispatch_id = dispatch.id::text COLLATE "C")"""
_NOTE_UNDATED = """
WITH undated AS (
    SELECT id::text COLLATE "C" AS id FROM {rows} dispatch
    WHERE is_inside AND resolved_at IS NULL AND last_attempt_at IS NULL
), gone AS (
    DELETE FROM upkeep.undated_dispatches
    WHERE NOT EXISTS (SELECT FROM undated WHERE id = dispatch_id)
)
INSERT INTO upkeep.undated_dispatches SELECT id FROM undated ON CONFLICT DO NOTHING"""


@DISPATCHES.error
def no_dispatch_is_overdue(context: CheckContext) -> Finding:
    """No dispatch has been due for longer than checks.dispatch_slack."""
    offenders = """
        SELECT id FROM {rows} dispatch
        WHERE is_inside AND resolved_at IS NULL
          AND coalesce(attempt_count, 1) < coalesce(max_attempts, 3)
          AND coalesce(next_retry_at, last_attempt_at, created_at, {undated})
              < now() - %(dispatch_slack)s
          AND NOT EXISTS (SELECT FROM upkeep.dead_letters
                          WHERE kind = 'dispatch' AND is_open AND item_id = dispatch.id::text)"""
    return _in_dispatches(context, offenders)


@DISPATCHES.error
def every_exhausted_dispatch_has_a_dead_letter(context: CheckContext) -> Finding:
    """No dispatch has run out of attempts without an entry in the dead letter queue."""
    offenders = """
        -- A row that has only just arrived gets the time of one scheduled sweep.
        SELECT id FROM {rows} dispatch
        WHERE is_inside AND resolved_at IS NULL
          AND coalesce(attempt_count, 1) >= coalesce(max_attempts, 3)
          AND coalesce(last_attempt_at, created_at, {undated}) < now() - interval '15 minutes'
          AND NOT EXISTS (SELECT FROM upkeep.dead_letters
                          WHERE kind = 'dispatch' AND is_open AND item_id = dispatch.id::text)"""
    return _in_dispatches(context, offenders)


@OUTBOX.error
def outbox_is_moving(context: CheckContext) -> Finding:
    """No message has been waiting for longer than checks.outbox_slack."""
    offenders = """
        -- An alert without a channel has reached its readers, in the console.
        SELECT id FROM upkeep.outbox
        WHERE status = 'waiting' AND created_at < now() - %(outbox_slack)s
          AND (channel <> ALL (%(for_alerts)s::text[]) OR channel = ANY (%(channels)s::text[]))"""
    return context.find(
        offenders,
        channels=channels_that_are_set(context.settings),
        for_alerts=[*context.settings.alert_secrets, "none"],
    )


@OUTBOX.warning
def every_message_has_a_channel_and_a_recipient(context: CheckContext) -> Finding:
    """No message is held back for want of a channel or a recipient."""
    offenders = """
        SELECT id FROM upkeep.outbox
        WHERE status IN ('waiting', 'dead')
          AND (channel <> ALL (%(channels)s::text[]) OR channel = 'mail' AND recipient = '')"""
    return context.find(offenders, channels=channels_that_are_set(context.settings))


@DEAD_LETTERS.warning
def no_dead_letter_is_neglected(context: CheckContext) -> Finding:
    """No dead letter has been open for longer than checks.dead_letter_slack."""
    offenders = """
        SELECT 'DL-' || id AS id FROM upkeep.dead_letters
        WHERE is_open AND created_at < now() - %(dead_letter_slack)s"""
    return context.find(offenders)


def _in_dispatches(context: CheckContext, offenders: str) -> Finding:
    source = Source.find(context.tx, context.settings)
    refuse_on_errors(table_problems(context.tx, source.table))
    if source.table.has("created_at"):
        return context.find(compose(offenders, rows=source.rows, undated=compose("'-infinity'")))

    # The table does not say how long a row has been there, so the check notes when it saw it.
    def note_undated(tx: Transaction) -> None:
        tx.run(compose(_NOTE_UNDATED, rows=source.rows))

    found = context.find(compose(offenders, rows=source.rows, undated=compose(_FIRST_SEEN)))
    return replace(found, remember=note_undated)
