"""One transaction of a rule: locks, holds, bad rows, the change, and its mail, events and audit."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime

from orchestration.audit import Actor, record
from orchestration.audit.events import publish
from orchestration.database import Database, Queries, Row, Transaction
from orchestration.database.isolation import RowRefusedError, is_lock_conflict, isolate_refusals
from orchestration.database.queries import compose
from orchestration.outbox import queue
from orchestration.redaction import describe
from orchestration.retention import holds
from orchestration.retention.pseudonyms import Pseudonyms
from orchestration.retention.rule import Rule
from orchestration.settings import Settings

SQL = Queries(__file__)
ON_HOLD = "on hold"


class CrowdedError(Exception):
    """A batch met a lock that may be its neighbour's, and has changed nothing."""


@dataclass
class Outcome:
    """The rows that were changed, and by key why the others were not."""

    done: Sequence[Row] = ()
    held: dict[str, str] = field(default_factory=dict)
    locked: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Batcher:
    settings: Settings
    rule: Rule
    actor: Actor
    cutoff: datetime

    def preview(self, database: Database, keys: list[str]) -> Outcome:
        with database.transaction(read_only=True) as tx:
            return Outcome(done=self._read_due(tx, keys, ""))

    def take(self, database: Database, keys: list[str], *, alone: bool = True) -> Outcome:
        with database.transaction() as tx:
            if self.rule.destroys:
                tx.lock(holds.LOCK, shared=True)
            in_force, blocked = self.holds_in_force(tx)
            free = [key for key in keys if key not in blocked]
            rows = self._read_due(tx, free, "FOR UPDATE SKIP LOCKED")
            outcome = self._not_taken(tx, keys, rows, blocked)
            for row, error in self._change_all(tx, rows, in_force, alone):
                _place_for(error, outcome)[row.key] = describe(error)
            left = outcome.held | outcome.locked | outcome.refused
            outcome.done = [row for row in rows if row.key not in left]
            self._announce(tx, outcome.done)
            self.record_left(tx, "held", outcome.held)
            self.record_left(tx, "refused", outcome.refused)
        return outcome

    def holds_in_force(self, tx: Transaction) -> tuple[holds.Holds | None, set[str]]:
        """The holds that bind this rule, and the keys that they block."""
        if not self.rule.destroys:
            return None, set()
        in_force = holds.Holds(tx, self.settings)
        return in_force, in_force.blocking(self.rule.steps)

    def record_left(self, tx: Transaction, action: str, reasons: dict[str, str]) -> None:
        if reasons:
            self._record(tx, action, list(reasons), {"reasons": sorted(set(reasons.values()))})

    def _read_due(self, tx: Transaction, keys: list[str], locking: str) -> list[Row]:
        query = compose(f"{{}} {locking}", self.rule.query(SQL.read_due))
        rows = tx.rows(
            query,
            keys=keys,
            cutoff=self.cutoff,
            slack=self.settings.checks.nightly_slack,
            zone=self.settings.timezone,
        )
        found = {row.key: row for row in rows}
        return [found[key] for key in keys if key in found]

    def _not_taken(
        self, tx: Transaction, keys: list[str], taken: Sequence[Row], blocked: set[str]
    ) -> Outcome:
        if len(taken) == len(keys):
            return Outcome()
        missing = list({*keys} - {row.key for row in taken})
        due = tx.column(self.rule.query(SQL.still_due), keys=missing, cutoff=self.cutoff)
        return Outcome(
            held={key: ON_HOLD for key in due if key in blocked},
            locked={key: "locked by another transaction" for key in due if key not in blocked},
        )

    def _change_all(
        self, tx: Transaction, rows: Sequence[Row], in_force: holds.Holds | None, alone: bool
    ) -> list[tuple[Row, Exception]]:
        def change(some: Sequence[Row]) -> None:
            try:
                with in_force.untouched() if in_force else nullcontext():
                    self._change(tx, some)
            except Exception as error:
                # Two batches that hunt for each other's locks row by row would both crawl.
                if is_lock_conflict(error) and not alone:
                    raise CrowdedError from None
                raise

        # The batch holds many locks by now, and must not wait long for another.
        tx.configure(lock_timeout="200ms")
        refusals = isolate_refusals(tx, rows, change)
        # By default the audit trail's index saves up 4 MB of work, and then stalls one batch.
        tx.configure(lock_timeout="10s", gin_pending_list_limit="1MB")
        return refusals

    def _change(self, tx: Transaction, rows: Sequence[Row]) -> None:
        rule, keys = self.rule, [row.key for row in rows]
        originals = [*(step.originals(tx, keys) for step in rule.related), rule.originals_in(rows)]
        pseudonyms = Pseudonyms(self.settings)
        if rule.bookkeeping:
            tx.run(rule.query(rule.bookkeeping), keys=keys)
        for step, old in zip(rule.steps, originals, strict=True):
            step.apply(tx, keys, {column: pseudonyms.of_each(old[column]) for column in old})
        for step in rule.related:
            step.require_done(tx, keys)
        if tx.row(rule.query(SQL.unfinished), keys=keys, cutoff=self.cutoff):
            raise RowRefusedError("still due or not scrubbed after the change; a trigger undid it?")

    def _announce(self, tx: Transaction, rows: Sequence[Row]) -> None:
        if not rows:
            return
        rule, now = self.rule, tx.now()
        if rule.mail:
            queue(tx, rule.mail.messages(tx, rows, now))
        publish(tx, rule.events(rows, now), rule.table.label)
        details = {"cutoff": self.cutoff, "late": sum(row.is_late for row in rows)}
        self._record(tx, rule.action, [row.key for row in rows], details)

    def _record(
        self, tx: Transaction, action: str, keys: list[str], details: dict[str, object]
    ) -> None:
        table, in_force = self.rule.table.label, self.rule.in_force
        record(tx, self.actor, action, table=table, keys=keys, settings=in_force, details=details)


def _place_for(error: Exception, outcome: Outcome) -> dict[str, str]:
    if isinstance(error, holds.HeldRowError):
        return outcome.held
    return outcome.locked if is_lock_conflict(error) else outcome.refused
