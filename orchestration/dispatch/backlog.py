"""Questions about the work that is waiting. The sweep and its sensor ask the same ones."""

import json
import math
from dataclasses import dataclass
from datetime import timedelta

from orchestration.audit import Origin
from orchestration.database import Database, Queries, Row, Transaction
from orchestration.database.queries import compose
from orchestration.dispatch.addresses import receiver_for
from orchestration.dispatch.source import Source
from orchestration.outbox import Alert, queue_alerts
from orchestration.outbox.alerts import begin_trouble

SQL = Queries(__file__)
STALE_AFTER = timedelta(hours=24)

# The queue swings between empty and huge faster than its statistics follow.
BY_INDEX = {"enable_seqscan": "off", "enable_bitmapscan": "off"}


@dataclass(frozen=True)
class Survey:
    targets: dict[str, list[str]]  # by receiver: those with something to send
    unleased: list[str]
    sweeps: int


def take_in(database: Database, source: Source, *, everything: bool) -> None:
    """Queue the rows that are due; unless `everything`, only those that just fell due."""
    window = compose("true" if everything else "next_retry_at > now() - interval '2 seconds'")
    # With statistics that say "empty", a nested loop would rescan the queue as it fills.
    plan = {"enable_nestloop": "off"} if everything else BY_INDEX
    with database.transaction(read_only=False, lock_timeout="0", work_mem="32MB", **plan) as tx:
        tx.lock("dispatch-intake")
        for rows in tx.stream(source.query(SQL.new_origins, window=window), 50_000):
            receivers = json.dumps({row.origin: receiver_for(row.origin) for row in rows})
            tx.run(source.query(SQL.enqueue, window=window), receivers=receivers)


def survey(database: Database) -> Survey:
    with database.transaction(read_only=True, **BY_INDEX) as tx:
        ready = tx.rows(SQL.ready_targets)
        return Survey(
            targets={row.receiver: row.targets for row in ready},
            unleased=[row.receiver for row in ready if row.holder_takes_work is None],
            sweeps=sum(sweep.taking_work for sweep in live_sweeps(tx)),
        )


def live_sweeps(tx: Transaction) -> list[Row]:
    return tx.rows(SQL.live_sweeps)


def sweeps_needed(tx: Transaction, source: Source) -> int:
    """How many sweeps should be taking work right now."""
    settings = source.settings.dispatch
    enough = (settings.max_sweeps - 1) * settings.rows_per_sweep + 1
    new = tx.value(source.query(SQL.count_new), limit=enough)
    must_settle = any(tx.row(source.query(ask), limit=1) for ask in (SQL.spent, SQL.recovered))
    with tx.savepoint(undo=True):
        tx.configure(**BY_INDEX)
        ready = [row for row in tx.rows(SQL.ready_targets) if row.holder_takes_work is not False]
        queued = tx.value(SQL.count_queued, limit=enough) if ready else 0
    by_rows = min(settings.max_sweeps, math.ceil((new + queued) / settings.rows_per_sweep))
    # Sweeps share work by receiver. Those of new rows are unknown until one has looked.
    return int(max(must_settle, by_rows if new else min(by_rows, len(ready))))


def backlog(tx: Transaction, source: Source) -> Row:
    return tx.row(source.query(SQL.backlog))


def preview(tx: Transaction, source: Source) -> list[Row]:
    """By target: the rows that a sweep would send, how many are stale, and those it would bury."""
    return [r for r in tx.rows(source.query(SQL.preview), stale=STALE_AFTER) if r.due or r.spent]


def due_ids(tx: Transaction, source: Source, limit: int) -> list[str]:
    return tx.column(source.query(SQL.due_ids), limit=limit)


def paused_targets(tx: Transaction) -> list[Row]:
    return tx.rows(SQL.paused_targets)


def retried_by_others(tx: Transaction, source: Source) -> int:
    """Rows with an attempt in the last day that is not in Upkeep's log."""
    return int(tx.value(source.query(SQL.retried_by_others)))


def alert_on_burst(tx: Transaction, source: Source) -> int:
    """Return the failures of the last hour if they are worth an alert, else 0."""
    failures: int = tx.value(source.query(SQL.recent_failures))
    too_many = failures > source.settings.dispatch.burst_threshold
    if not (too_many and begin_trouble(tx, "dispatch-burst", timedelta(hours=1))):
        return 0
    alert = Alert("DISPATCH FAILURE BURST", {"New failures in the last hour": failures})
    queue_alerts(tx, source.settings, Origin("dispatch_failure_bursts"), [alert])
    return failures
