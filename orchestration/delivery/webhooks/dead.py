"""Makes dispatches dead letters, each with its alert."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from orchestration.audit import Actor
from orchestration.common.redaction import describe, describe_status
from orchestration.database import Database, Queries, Transaction
from orchestration.database.isolation import isolate_refusals
from orchestration.delivery.dead_letters.entries import NewDeadLetter, open_entries, open_entry_for
from orchestration.delivery.dead_letters.resolution import add_note, close_recovered
from orchestration.delivery.webhooks.model import RowSummary, Tally
from orchestration.delivery.webhooks.rows import RowWriter, lock_rows
from orchestration.delivery.webhooks.source import STATES, Source
from orchestration.outbox import Alert, queue_alerts

SQL = Queries(__file__)
_BATCH = 10_000


@dataclass(frozen=True)
class _SpentRow(RowSummary):
    http_status: int | None


def new_entry(row: RowSummary, cause: str, error: str, **now: int) -> NewDeadLetter:
    """`now` holds the counts that have changed since the row was read."""
    counts = {"attempts": row.attempts, "max_attempts": row.max_attempts} | now
    details = {"event_type": row.event_type, "max_attempts": counts["max_attempts"]}
    return NewDeadLetter(row.id, row.target, cause, error, counts["attempts"], details)


def too_old(row: RowSummary) -> NewDeadLetter:
    return new_entry(row, "too_old", "the row is older than dispatch.max_age")


def left_filter(row: RowSummary, error: str) -> NewDeadLetter:
    reason = f"{error}, and storing that took the row out of tables.dispatch_errors.filter"
    return new_entry(row, "left_filter", reason, attempts=row.attempts + 1)


def dead_letter(
    tx: Transaction,
    source: Source,
    actor: Actor,
    entries: Sequence[NewDeadLetter],
    left: Set[str] = frozenset(),
) -> Tally:
    """Make dead letters, each with its alert. A failure has just taken `left` out of the filter."""
    if not entries:
        return Tally()
    opened = open_entries(tx, actor, "dispatch", source.table.label, entries)
    date_entries(tx, source, list(opened))
    new = [each for each in entries if each.item_id in opened]
    if source.filter:
        _mark_rows(tx, source, new, left)
    queue_alerts(tx, source.settings, actor, [_alert(each, opened[each.item_id]) for each in new])
    tx.run(SQL.dequeue, ids=[each.item_id for each in entries])
    return Tally((each.target, "dead_lettered") for each in new)


def _mark_rows(
    tx: Transaction, source: Source, entries: Sequence[NewDeadLetter], left: Set[str]
) -> None:
    """Write `on_dead`. A row that cannot take it is a dead letter all the same, with a note."""
    # A row that has refused its result may have been delivered.
    ids = [each.item_id for each in entries if each.cause != "result_refused"]
    rows, locked = lock_rows(tx, source, ids, wait=False)
    ours = [key for key, row in rows.items() if row.is_open or key in left]
    writer = RowWriter(source)
    tx.run(source.query(STATES.note_before_dead), ids=ours)
    refused = isolate_refusals(tx, ours, lambda some: writer.dead(tx, some))
    tx.run(source.query(STATES.note_after_dead), ids=ours)
    reasons = {key: describe(error) for key, error in refused}
    for key, why in (dict.fromkeys(locked, "the row was locked") | reasons).items():
        if source.mapping.on_dead and (entry := open_entry_for(tx, "dispatch", key)):
            add_note(tx, entry, "on_dead_refused", None, why)


def settle(database: Database, source: Source, actor: Actor) -> Tally:
    """Dead-letter the rows that have no attempt left, and close entries whose row was resolved."""
    tally = Tally()
    while True:
        with database.transaction(lock_timeout="0") as tx:
            tx.lock("settle-dispatches")
            spent = tx.fetch(_SpentRow, source.query(SQL.spent), limit=_BATCH)
            tally += dead_letter(tx, source, actor, [_spent(row) for row in spent])
            recovered = tx.column(source.query(SQL.recovered), limit=_BATCH)
            closed = close_recovered(tx, actor, "dispatch", source.table.label, recovered)
            tx.run(STATES.forget_unresolved, ids=recovered)
            tally += Tally({("(any)", "recovered"): closed})
        if max(len(spent), len(recovered)) < _BATCH:
            return tally


def date_entries(tx: Transaction, source: Source, ids: list[str]) -> None:
    """Note in the open entries of these rows when the rows were created."""
    tx.run(source.query(SQL.date_entries), ids=ids)


def undated_entries(tx: Transaction) -> list[str]:
    return tx.column(SQL.undated_entries)


def _spent(row: _SpentRow) -> NewDeadLetter:
    if row.attempts < row.max_attempts:
        return too_old(row)
    # The application's own error text could hold anything, so only its status is taken over.
    last = f" after {describe_status(row.http_status)}" if row.http_status else ""
    return new_entry(row, "exhausted", f"the row arrived with no attempt left{last}")


def _alert(dead: NewDeadLetter, entry: str) -> Alert:
    reason = "Retries are exhausted" if dead.cause == "exhausted" else "It will not be retried"
    return Alert(
        "DISPATCH DEAD LETTER",
        {
            "Entry": entry,
            "Event": dead.details["event_type"],
            "Target": dead.target,
            "Attempts": f"{dead.attempts}/{dead.details['max_attempts']}",
            "Error": dead.error,
            "Dispatch": dead.item_id,
        },
        advice=f"{reason}. A person must act.",
        command=f"upkeep dlq show {entry}",
    )
