"""One transaction of a rule: locks, holds, bad rows, the change, and its mail, events and audit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial

import psycopg

from orchestration.audit import Actor, record
from orchestration.audit.actions import Action
from orchestration.audit.events import publish
from orchestration.audit.masking import KeyMask
from orchestration.common.redaction import describe
from orchestration.data_map.along import chosen_for, pinned
from orchestration.data_map.archives.record import lock_archives
from orchestration.data_map.archives.writing import BatchArchive, Destination
from orchestration.data_map.changes import Change
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.executor import Done, Executor, Task
from orchestration.data_map.files.queueing import FileQueue
from orchestration.data_map.holds import register
from orchestration.data_map.holds.protection import HeldRowError, Protection, ProtectionOfRun
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.data_map.walk import members_with
from orchestration.database import Database, Queries, Transaction
from orchestration.database.giving_way import GaveWayError, patiently
from orchestration.database.isolation import RowRefusedError, is_lock_conflict, isolate_refusals
from orchestration.database.problems import Problem, refuse_on_errors
from orchestration.database.queries import Query, Template, compose, identifier, join, literal
from orchestration.database.triggers import has_triggers, observed_writes
from orchestration.outbox import queue
from orchestration.retention.own_references import branches
from orchestration.retention.rule import DueRow, Rule
from orchestration.retention.side_effects import unstated_copies
from orchestration.retention.spool import Batch
from orchestration.settings import Settings

SQL = Queries(__file__)
ON_HOLD = "on hold"


class CrowdedError(Exception):
    """A batch met a lock that may be its neighbour's, and has changed nothing."""


@dataclass
class BatchOutcome:
    """The rows that were changed, and by key why the others were not."""

    done: Sequence[DueRow] = ()
    held: dict[str, str] = field(default_factory=dict)
    locked: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    copies: list[Problem] = field(default_factory=list)  # they stop a real run
    related: Counter[str] = field(default_factory=Counter)  # rows changed, by related table

    def leave(self, key: str, error: Exception) -> None:
        if isinstance(error, HeldRowError):
            self.held[key] = describe(error)
        else:
            (self.locked if is_lock_conflict(error) else self.refused)[key] = describe(error)


@dataclass(frozen=True)
class Batcher:
    settings: Settings
    rule: Rule
    actor: Actor
    cutoff: datetime
    mask: KeyMask
    data_map: DataMap

    def take(self, database: Database, batch: Batch, *, alone: bool = True) -> BatchOutcome:
        return patiently(partial(self._take, database, batch, alone))

    def _take(self, database: Database, batch: Batch, alone: bool) -> BatchOutcome:
        if self._destination:
            self._destination.prepare(database)
        with database.transaction() as tx:
            outcome, archive = self._attempt(tx, batch, alone)
            refuse_on_errors(dict.fromkeys(outcome.copies))
            if archive and self._destination:
                archive.write(self._destination)
            with _giving_way_to_locked_tables():  # a mail reads its recipient from a further table
                self._announce(tx, outcome.done, outcome.related)
            self.record_left(tx, "held", outcome.held)
            self.record_left(tx, "refused", outcome.refused)
        return outcome

    def try_out(self, database: Database, batch: Batch) -> tuple[BatchOutcome, list[str]]:
        """Make the real change and roll it back. Also name the tables that it wrote to."""
        with database.transaction() as tx, tx.savepoint(undo=True), observed_writes(tx) as written:
            outcome, _ = self._attempt(tx, batch, alone=True)
        return outcome, sorted(written)

    def preview(self, database: Database, batch: Batch) -> BatchOutcome:
        with database.transaction(read_only=True) as tx:
            return BatchOutcome(done=self._read_due(tx, batch.keys, _within(batch), ""))

    def holds(self, tx: Transaction) -> tuple[Protection | None, set[str]]:
        """What binds this rule, and the keys that it blocks."""
        return self._protection.now(tx) if self.rule.destroys else (None, set())

    def record_left(self, tx: Transaction, action: Action, reasons: dict[str, str]) -> None:
        if reasons:
            self._record(tx, action, list(reasons), {"reasons": sorted(set(reasons.values()))})

    @cached_property
    def _protection(self) -> ProtectionOfRun:
        return ProtectionOfRun(
            partial(self.rule.protection, settings=self.settings), self.rule.changes
        )

    @cached_property
    def _destination(self) -> Destination | None:
        given = self.rule.options.archive
        return Destination(self.rule.job, given, self.rule.entries) if given else None

    def _attempt(
        self, tx: Transaction, batch: Batch, alone: bool
    ) -> tuple[BatchOutcome, BatchArchive | None]:
        if self._destination:
            lock_archives(tx, shared=True)
        if self.rule.destroys:
            tx.lock(register.LOCK, shared=True)
        # A batch holds many locks, and must not wait long for another.
        tx.configure(lock_timeout="200ms")
        within = _within(batch)
        with _giving_way_to_locked_tables():  # locked rows are skipped, and so never waited for
            protection, rows, outcome = self._lock_rows(tx, batch.keys, within)
            archive = self._archive_for(tx, rows) if self._destination else None
        *related, own = archive.changes if archive else self.rule.changes
        # A trigger could move a row to another partition, where it would not be read back.
        if within and not has_triggers(tx, own.table, own.command):
            own = replace(own, within=within)
        changes = [*related, own]
        # An archived row still names its files, and may be restored.
        files = None if archive else FileQueue()
        executor = Executor(tx, self.data_map, Pseudonyms(self.settings), protection, files)

        def change(some: Sequence[DueRow]) -> None:
            expected = archive.expected([row.key for row in some]) if archive else {}
            try:
                done = self._write(executor, changes, some)
            except Exception as error:
                # Two batches that hunt for each other's locks row by row would both crawl.
                if is_lock_conflict(error) and not alone:
                    raise CrowdedError from None
                raise
            if archive:
                archive.keep(expected, done.written)
            # Nothing below can be refused, so these rows will not be rolled back and counted again.
            for each in (each for each in done.written if each.change is not own):
                outcome.related += Counter({each.change.table.label: len(each.keys)})
            outcome.copies += unstated_copies(self.rule, done.observed)

        for row, error in isolate_refusals(tx, rows, change, gives_way=True):
            outcome.leave(row.key, error)
        # By default the audit trail's index saves up 4 MB of work, and then stalls one batch.
        tx.configure(lock_timeout="10s", gin_pending_list_limit="1MB")
        left = outcome.held | outcome.locked | outcome.refused
        outcome.done = [row for row in rows if row.key not in left]
        return outcome, archive

    def _lock_rows(
        self, tx: Transaction, keys: list[str], within: Query | None
    ) -> tuple[Protection | None, list[DueRow], BatchOutcome]:
        protection, blocked = self.holds(tx)
        free = [key for key in keys if key not in blocked]
        rows = self._read_due(tx, free, within, "FOR UPDATE SKIP LOCKED")
        if protection:
            moved = protection.newly_blocking(tx, self.rule.changes, [row.key for row in rows])
            rows, blocked = [row for row in rows if row.key not in moved], blocked | moved
        return protection, rows, self._not_taken(tx, keys, rows, blocked)

    def _archive_for(self, tx: Transaction, rows: list[DueRow]) -> BatchArchive:
        tx.forget()  # the archive must have a column that was added while the batch waited
        keys = [row.key for row in rows]
        return BatchArchive(tx, self.settings, self.rule.graph(tx), self.rule.changes, keys)

    def _on_chosen(self, template: Template, within: Query | None) -> Query:
        if not within:
            return self.rule.query(template)
        where = compose("{} AND {}", self.rule.table.row_key.matches(), within)
        return self.rule.query(template, chosen=self.rule.items(where))

    def _read_due(
        self, tx: Transaction, keys: list[str], within: Query | None, locking: str
    ) -> list[DueRow]:
        query = compose(f"{{}} {locking}", self._on_chosen(SQL.read_due, within))
        slack, zone = self.settings.checks.nightly_slack, self.settings.timezone
        rows = tx.tuples(query, **self._chosen(keys), slack=slack, zone=zone)
        found = {row[0]: DueRow(row[0], row[1], row[2], row[3:]) for row in rows}
        return [found[key] for key in keys if key in found]

    def _not_taken(
        self, tx: Transaction, keys: list[str], taken: Sequence[DueRow], blocked: set[str]
    ) -> BatchOutcome:
        if len(taken) == len(keys):
            return BatchOutcome()
        missing = list({*keys} - {row.key for row in taken})
        due = tx.column(self.rule.query(SQL.still_due), **self._chosen(missing))
        return BatchOutcome(
            held={key: ON_HOLD for key in due if key in blocked},
            locked={key: "locked by another transaction" for key in due if key not in blocked},
        )

    def _write(self, executor: Executor, changes: Sequence[Change], rows: Sequence[DueRow]) -> Done:
        tx, rule, keys = executor.tx, self.rule, [row.key for row in rows]
        related = [Task(c, chosen_for(tx, self.data_map, c, keys)) for c in changes[:-1]]

        def plan() -> list[Task]:
            if rule.bookkeeping:
                tx.run(rule.query(rule.bookkeeping), **self._chosen(keys))
            # An owned row can go only after, or with, the rows that point at it.
            owned = [task for task in related if task.change.takes_owned_rows]
            first = [task for task in related if not task.change.takes_owned_rows]
            return [*first, Task(changes[-1], keys, rule.old_values(rows)), *owned]

        by_key = [*filter(None, (pinned(tx, self.data_map, task) for task in related))]
        trees = [*branches(tx, self.data_map, rule, [*related, Task(changes[-1], keys)])]
        done = executor.carry_out(plan, lambda: [*related, *by_key])
        for link, values in trees:
            if members_with(tx, self.data_map, link, values):
                raise RowRefusedError(f"rows of {link.member} that are not due belong to it")
        if tx.value(self._on_chosen(SQL.unfinished, changes[-1].within), **self._chosen(keys)):
            raise RowRefusedError("still due or not scrubbed after the change, say by a trigger")
        return done

    def _chosen(self, keys: list[str]) -> dict[str, object]:
        return {**self.rule.table.row_key.parameters(keys), "cutoff": self.cutoff}

    def _announce(self, tx: Transaction, rows: Sequence[DueRow], related: Counter[str]) -> None:
        if not rows:
            return
        rule, now = self.rule, tx.now()
        if rule.mail:
            queue(tx, rule.mail.messages(tx, list(map(rule.columns_of, rows)), now))
        events = [  # an event's key outlives an erasure
            replace(event, about_key=event.about_key and self.mask.shown(event.about_key))
            for event in rule.events(rule, rows, now)
        ]
        publish(tx, events, rule.table.label)
        details = {"cutoff": self.cutoff, "late": sum(row.is_late for row in rows)}
        details |= {"related": related} if related else {}
        self._record(tx, rule.action, [row.key for row in rows], details)

    def _record(
        self, tx: Transaction, action: Action, keys: list[str], details: dict[str, object]
    ) -> None:
        mask, in_force = self.mask, self.rule.in_force
        record(tx, self.actor, action, table=mask, keys=keys, settings=in_force, details=details)


@contextmanager
def _giving_way_to_locked_tables() -> Iterator[None]:
    try:
        yield
    except psycopg.errors.LockNotAvailable:
        raise GaveWayError from None


def _within(batch: Batch) -> Query | None:
    """Lets PostgreSQL leave out other partitions. A row that has moved counts as locked."""

    def test(column: Query, values: list[str | None]) -> Query:
        known = [value for value in values if value is not None]
        tests = [compose("{} = ANY ({})", column, literal(known))] if known else []
        tests += [compose("{} IS NULL", column)] if None in values else []
        return compose("({})", join(" OR ", tests))

    tests = [test(identifier(name), values) for name, values in batch.places.items()]
    return join(" AND ", tests) if tests else None
