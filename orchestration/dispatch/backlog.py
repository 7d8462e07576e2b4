"""Questions about the work that is waiting. The sweep and its sensor ask the same ones."""

import math
from datetime import timedelta

from orchestration.database import Queries, Row, Transaction
from orchestration.dispatch.source import Source

SQL = Queries(__file__)
STALE_AFTER = timedelta(hours=24)

# The queue swings between empty and huge faster than its statistics follow.
BY_INDEX = {"enable_seqscan": "off", "enable_bitmapscan": "off"}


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
