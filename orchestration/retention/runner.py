"""The one runner: batches, locks, holds, bad rows, dry runs, mail, events and audit."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from datetime import datetime

from orchestration.audit import Origin, record
from orchestration.audit.events import publish
from orchestration.database import Database, Queries, Row, Transaction
from orchestration.database.fit import require_fit
from orchestration.database.isolation import RowRefusedError, is_lock_conflict, isolate_refusals
from orchestration.database.queries import compose
from orchestration.errors import UpkeepError
from orchestration.outbox import queue
from orchestration.redaction import describe
from orchestration.retention import holds
from orchestration.retention.preflight import rule_misfits
from orchestration.retention.pseudonyms import Pseudonyms
from orchestration.retention.rule import Rule
from orchestration.retention.spool import Spool
from orchestration.retention.steps import apply_steps
from orchestration.settings import Settings

SQL = Queries(__file__)
MOST_IDS = 1000
_SECONDS_BEFORE_SECOND_TRY = 1


@dataclass
class Report:
    """What a run did, or in a dry run would do. The lists name the first `MOST_IDS` rows."""

    cutoff: datetime
    due: int = 0
    done: int = 0
    late: int = 0
    held: int = 0
    locked: int = 0
    refused: int = 0
    ids: list[str] = field(default_factory=list)
    waiting: dict[str, str] = field(default_factory=dict)  # why a row was held or locked
    refusals: dict[str, str] = field(default_factory=dict)
    mails: Counter[str] = field(default_factory=Counter)

    @property
    def counts(self) -> dict[str, int]:
        return {name: count for name, count in vars(self).items() if isinstance(count, int)}


def run_rule(
    database: Database,
    settings: Settings,
    rule: Rule,
    origin: Origin,
    *,
    until: datetime | None = None,
    limit: int | None = None,
    dry_run: bool = False,
    progress: Callable[[Report], None] = lambda _: None,
) -> Report:
    """Take the rows that had fallen due by `until`, or by now if that is earlier."""
    with database.transaction(read_only=True) as tx:
        misfits, now = rule_misfits(tx, settings, rule), tx.now()
    if rule.destroys and not dry_run and not settings.is_live(rule.job):
        raise UpkeepError(settings.how_to_go_live(rule.job))
    require_fit(misfits)
    run = _Run(database, settings, rule, origin, Report(cutoff=min(until or now, now)), dry_run)
    with closing(Spool()) as due, closing(Spool()) as locked:
        run.list_due(due, limit)
        for keys in due:
            locked.add(run.take(keys, last_try=False))
            progress(run.report)
        if locked.size:
            time.sleep(_SECONDS_BEFORE_SECOND_TRY)
        for keys in locked:
            run.take(keys, last_try=True)
    return run.report


@dataclass
class _Run:
    database: Database
    settings: Settings
    rule: Rule
    origin: Origin
    report: Report
    dry_run: bool

    def list_due(self, spool: Spool, limit: int | None) -> None:
        """One scan, so that the run needs no index on the application's table."""
        size, held = self.settings.retention.batch_size, []
        with self.database.transaction(read_only=True, cursor_tuple_fraction="1") as tx:
            blocked = self._holds(tx)[1]
            for rows in tx.stream(self.rule.query(SQL.all_due), size, cutoff=self.report.cutoff):
                self.report.due += len(rows)
                held += [row.key for row in rows if row.key in blocked]
                free = [row.key for row in rows if row.key not in blocked]
                spool.add(free if limit is None else free[: limit - spool.size])
        with self.database.transaction() as tx:
            self._leave(tx, "held", dict.fromkeys(held, "on hold"))

    def take(self, keys: list[str], *, last_try: bool) -> list[str]:
        """Change one batch. Return the keys that were locked, unless this is their last try."""
        with self.database.transaction(read_only=self.dry_run) as tx:
            if self.dry_run:
                self._count(self._read_due(tx, keys, ""))
                return []
            if self.rule.destroys:
                tx.lock(holds.LOCK, shared=True)
            in_force, blocked = self._holds(tx)
            rows = self._read_due(
                tx, [k for k in keys if k not in blocked], "FOR UPDATE SKIP LOCKED"
            )
            undone = self._not_taken(tx, keys, rows, blocked)
            # The batch holds many locks by now, and must not wait long for another.
            tx.configure(lock_timeout="200ms")
            refusals = isolate_refusals(tx, rows, lambda some: self._change(tx, some, in_force))
            tx.configure(lock_timeout="10s")
            for row, error in refusals:
                undone[_kind_of(error)][row.key] = describe(error)
            refused_keys = {row.key for row, _ in refusals}
            self._announce(tx, [row for row in rows if row.key not in refused_keys])
            try_again = [] if last_try else list(undone.pop("locked"))
            for kind, reasons in undone.items():
                self._leave(tx, kind, reasons)
            return try_again

    def _holds(self, tx: Transaction) -> tuple[holds.Holds | None, set[str]]:
        if not self.rule.destroys:
            return None, set()
        in_force = holds.Holds(tx, self.settings)
        return in_force, in_force.blocking(self.rule.steps)

    def _read_due(self, tx: Transaction, keys: list[str], locking: str) -> list[Row]:
        query = compose(f"{{}} {locking}", self.rule.query(SQL.read_due))
        slack = self.settings.checks.nightly_slack
        found = {
            r.key: r for r in tx.rows(query, keys=keys, cutoff=self.report.cutoff, slack=slack)
        }
        return [found[key] for key in keys if key in found]

    def _still_due(self, tx: Transaction, keys: list[str]) -> list[str]:
        return tx.column(self.rule.query(SQL.still_due), keys=keys, cutoff=self.report.cutoff)

    def _not_taken(
        self, tx: Transaction, keys: list[str], taken: Sequence[Row], blocked: set[str]
    ) -> dict[str, dict[str, str]]:
        missing = list({*keys} - {row.key for row in taken})
        due = self._still_due(tx, missing) if missing else []
        return {
            "held": {key: "on hold" for key in due if key in blocked},
            "locked": {key: "locked by another transaction" for key in due if key not in blocked},
            "refused": {},
        }

    def _change(self, tx: Transaction, rows: Sequence[Row], in_force: holds.Holds | None) -> None:
        keys, pseudonyms = [row.key for row in rows], Pseudonyms(self.settings)
        with in_force.untouched() if in_force else nullcontext():
            if self.rule.bookkeeping:
                tx.run(self.rule.query(self.rule.bookkeeping), keys=keys)
            apply_steps(tx, self.rule.steps, keys, lambda *place: pseudonyms.of(place[-1]))
        for step in self.rule.related:
            step.require_done(tx, keys)
        if tx.row(self.rule.query(SQL.unfinished), keys=keys, cutoff=self.report.cutoff):
            raise RowRefusedError("still due or not scrubbed after the change; a trigger undid it?")

    def _announce(self, tx: Transaction, rows: Sequence[Row]) -> None:
        if not rows:
            return
        rule, now = self.rule, tx.now()
        if rule.mail:
            queue(tx, rule.mail.messages(tx, rows, now))
        publish(tx, rule.events(rows, now), rule.table.label)
        details = {"cutoff": self.report.cutoff, "late": sum(row.is_late for row in rows)}
        self._record(tx, rule.action, [row.key for row in rows], details)
        self._count(rows)

    def _count(self, rows: Sequence[Row]) -> None:
        report = self.report
        report.done += len(rows)
        report.late += sum(row.is_late for row in rows)
        report.ids += [row.key for row in rows[: MOST_IDS - len(report.ids)]]
        if self.rule.mail:
            report.mails.update(map(self.rule.mail.recipient_id, rows))

    def _leave(self, tx: Transaction, kind: str, reasons: dict[str, str]) -> None:
        """Report rows that stay as they are."""
        setattr(self.report, kind, getattr(self.report, kind) + len(reasons))
        named = self.report.refusals if kind == "refused" else self.report.waiting
        named.update(list(reasons.items())[: MOST_IDS - len(named)])
        if reasons and not self.dry_run:
            self._record(tx, kind, list(reasons), {"reasons": sorted(set(reasons.values()))})

    def _record(
        self, tx: Transaction, action: str, keys: list[str], details: dict[str, object]
    ) -> None:
        table, in_force = self.rule.table.label, self.rule.in_force
        record(tx, self.origin, action, table=table, keys=keys, settings=in_force, details=details)


def _kind_of(error: Exception) -> str:
    if isinstance(error, holds.HeldRowError):
        return "held"
    return "locked" if is_lock_conflict(error) else "refused"
