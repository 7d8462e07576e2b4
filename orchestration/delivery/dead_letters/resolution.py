"""Puts on record what a person decided, or that the application dealt with an item."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from orchestration.audit import Actor, record
from orchestration.audit.events import publish
from orchestration.common.errors import ConflictError, UpkeepError
from orchestration.common.redaction import describe
from orchestration.database import Database, Queries, Transaction
from orchestration.database.isolation import isolate_refusals
from orchestration.delivery.dead_letters.entries import DeadLetter, Kind, event
from orchestration.delivery.dead_letters.escalation import escalate
from orchestration.settings import Settings

SQL = Queries(__file__)
_BATCH = 500

Resolution = Literal["manual_retry", "cancelled", "escalated"]


@dataclass(frozen=True)
class Decision:
    resolution: Resolution
    by: str
    notes: str = ""
    customer_reason: str = ""


@dataclass(frozen=True)
class Outcome:
    entry: DeadLetter
    error: UpkeepError | None = None
    untold: list[str] = field(default_factory=list)
    is_paused: bool = False  # the retried item waits until its target resumes


@dataclass(frozen=True)
class Resolver:
    """What carrying out a decision needs, whatever the kind."""

    database: Database
    settings: Settings
    actor: Actor
    decision: Decision

    def in_transactions(
        self,
        entries: Sequence[DeadLetter],
        table: str,
        effect: Callable[[Transaction, Sequence[DeadLetter]], None],
    ) -> list[Outcome]:
        """Resolve entries whose retry or cancellation is a change in this database."""
        outcomes = []
        for start in range(0, len(entries), _BATCH):
            with self.database.transaction() as tx:
                batch = lock_entries(tx, entries[start : start + _BATCH])
                errors = {entry.id: self.objection(entry) for entry in batch}
                if self.decision.resolution != "escalated":
                    allowed = [entry for entry in batch if not errors[entry.id]]
                    for entry, error in isolate_refusals(tx, allowed, lambda e: effect(tx, e)):
                        errors[entry.id] = ConflictError(f"{entry.reference}: {describe(error)}")
                untold = self.conclude(tx, [e for e in batch if not errors[e.id]], table)
            outcomes += [Outcome(e, errors[e.id], [] if errors[e.id] else untold) for e in batch]
        return outcomes

    def objection(self, entry: DeadLetter) -> ConflictError | None:
        if not entry.is_open or entry.resolution == self.decision.resolution:
            by = f" by {entry.resolved_by}" if entry.resolved_by else ""
            state = entry.resolution if entry.is_open else f"resolved: {entry.resolution}"
            return ConflictError(f"{entry.reference} is already {state}{by}")
        return None

    def conclude(
        self, tx: Transaction, entries: Sequence[DeadLetter], table: str, untold: Sequence[str] = ()
    ) -> list[str]:
        """Put the decision on record. Return who could not be told."""
        untold = list(untold)
        if not entries:
            return untold
        if self.decision.resolution == "escalated":
            by, notes = self.decision.by, self.decision.notes
            untold += escalate(tx, self.settings, entries, table, by, notes)
        ids = [entry.id for entry in entries]
        tx.run(SQL.conclude, ids=ids, **vars(self.decision), untold=untold)
        record(
            tx,
            replace(self.actor, operator=self.decision.by),
            self.decision.resolution,
            table=table,
            keys=[entry.item_id for entry in entries],
            details={"not_told": untold},
        )
        _publish(tx, entries, table, self.decision.resolution, self.decision.by)
        return untold


def lock_entries(tx: Transaction, entries: Sequence[DeadLetter]) -> list[DeadLetter]:
    """The entries as they are now, locked."""
    return tx.fetch(DeadLetter, SQL.lock, ids=[entry.id for entry in entries])


def set_pending(tx: Transaction, entry: DeadLetter, decision: Decision | None) -> None:
    tx.run(SQL.set_pending, id=entry.id, decision=decision and json.dumps(vars(decision)))


def add_note(tx: Transaction, entry: DeadLetter, action: str, by: str | None, notes: str) -> None:
    tx.run(SQL.add_note, id=entry.id, action=action, by=by, notes=notes)


def close_recovered(
    tx: Transaction,
    actor: Actor,
    kind: Kind,
    table: str,
    item_ids: Sequence[str],
    why: str = "the application dealt with it",
) -> int:
    """Close the entries of items that no longer need a person."""
    closed = tx.fetch(DeadLetter, SQL.close_recovered, kind=kind, item_ids=list(item_ids), why=why)
    if closed:
        record(tx, actor, "recovered", table=table, keys=[entry.item_id for entry in closed])
        _publish(tx, closed, table, "recovered", by=None)
    return len(closed)


def withdraw(tx: Transaction, actor: Actor, kind: Kind, table: str, item_ids: list[str]) -> None:
    """Close the entries of items whose attempts turn out to have been lost to their path."""
    close_recovered(tx, actor, kind, table, item_ids, "its path was at fault, so it waits again")


def _publish(
    tx: Transaction, entries: Sequence[DeadLetter], table: str, resolution: str, by: str | None
) -> None:
    events = [
        event("DeadLetterResolved", each.reference, each.kind, each, resolution=resolution, by=by)
        for each in entries
    ]
    publish(tx, events, table)
