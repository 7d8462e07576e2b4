"""Makes dispatches dead letters, each with its alert."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestration.audit import Actor
from orchestration.database import Database, Queries, Transaction
from orchestration.dead_letters.entries import NewEntry, open_entries
from orchestration.dead_letters.resolution import close_recovered
from orchestration.dispatch.model import RowSummary, Tally
from orchestration.dispatch.source import Source
from orchestration.outbox import Alert, queue_alerts
from orchestration.redaction import describe_status

SQL = Queries(__file__)
_BATCH = 10_000


@dataclass(frozen=True)
class _SpentRow(RowSummary):
    http_status: int | None


def new_entry(row: RowSummary, cause: str, error: str, **now: int) -> NewEntry:
    """`now` holds the counts that have changed since the row was read."""
    counts = {"attempts": row.attempts, "max_attempts": row.max_attempts} | now
    details = {"event_type": row.event_type, "max_attempts": counts["max_attempts"]}
    return NewEntry(row.id, row.target, cause, error, counts["attempts"], details)


def too_old(row: RowSummary) -> NewEntry:
    return new_entry(row, "too_old", "the row is older than dispatch.max_age")


def dead_letter(
    tx: Transaction, source: Source, actor: Actor, entries: Sequence[NewEntry]
) -> Tally:
    """Make dead letters, and queue the alert for each new one."""
    if not entries:
        return Tally()
    opened = open_entries(tx, actor, "dispatch", source.table.label, entries)
    date_entries(tx, source, list(opened))
    new = [each for each in entries if each.item_id in opened]
    queue_alerts(tx, source.settings, actor, [_alert(each, opened[each.item_id]) for each in new])
    tx.run(SQL.dequeue, ids=[each.item_id for each in entries])
    return Tally((each.target, "dead_lettered") for each in new)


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
            tally += Tally({("(any)", "recovered"): closed})
        if max(len(spent), len(recovered)) < _BATCH:
            return tally


def date_entries(tx: Transaction, source: Source, ids: list[str] | None = None) -> None:
    """Note in open entries when their rows were created. Without `ids`, in all that lack it."""
    tx.run(
        source.query(SQL.date_entries), ids=tx.column(SQL.undated_entries) if ids is None else ids
    )


def _spent(row: _SpentRow) -> NewEntry:
    if row.attempts < row.max_attempts:
        return too_old(row)
    # The application's own error text could hold anything, so only its status is taken over.
    last = f" after {describe_status(row.http_status)}" if row.http_status else ""
    return new_entry(row, "exhausted", f"the row arrived with no attempt left{last}")


def _alert(dead: NewEntry, entry: str) -> Alert:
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
