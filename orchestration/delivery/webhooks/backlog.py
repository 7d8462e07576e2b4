"""Questions about the work that is waiting. The sweep and its sensor ask the same ones."""

import math
from dataclasses import dataclass
from datetime import timedelta

from orchestration.database import Queries, Transaction
from orchestration.delivery.webhooks.addresses import objection_to, receiver_for
from orchestration.delivery.webhooks.source import Source

SQL = Queries(__file__)
STALE_AFTER = timedelta(hours=24)

# The queue swings between empty and huge faster than its statistics follow.
BY_INDEX = {"enable_seqscan": "off", "enable_bitmapscan": "off"}


@dataclass(frozen=True)
class LiveSweep:
    run_id: str
    taking_work: bool
    is_retiring: bool

    @property
    def stays(self) -> bool:
        return self.taking_work and not self.is_retiring


@dataclass(frozen=True)
class ReadyReceiver:
    receiver: str
    targets: list[str]
    holder_takes_work: bool | None  # None: no sweep has leased it


@dataclass(frozen=True)
class Backlog:
    due: int
    age_seconds: float


@dataclass(frozen=True)
class TargetPreview:
    target: str
    due: int
    stale: int
    spent: int  # would become dead letters


@dataclass(frozen=True)
class SweepPreview:
    by_target: list[TargetPreview]
    ids: list[str]  # of the first rows that are due

    @property
    def due(self) -> int:
        return sum(each.due for each in self.by_target)

    @property
    def to_dead_letter(self) -> int:
        return sum(each.spent for each in self.by_target)


def live_sweeps(tx: Transaction) -> list[LiveSweep]:
    return tx.fetch(LiveSweep, SQL.live_sweeps)


def is_sweeping(tx: Transaction) -> bool:
    return any(sweep.taking_work for sweep in live_sweeps(tx))


def ready_receivers(tx: Transaction) -> list[ReadyReceiver]:
    return tx.fetch(ReadyReceiver, SQL.ready_targets)


def sweeps_needed(tx: Transaction, source: Source) -> int:
    """How many sweeps should be taking work right now."""
    settings = source.settings.dispatch
    enough = (settings.max_sweeps - 1) * settings.rows_per_sweep + 1
    new = tx.value(source.query(SQL.count_new), limit=enough)
    must_settle = any(tx.tuples(source.query(ask), limit=1) for ask in (SQL.spent, SQL.recovered))
    with tx.savepoint(undo=True):
        tx.configure(**BY_INDEX)
        ready = [row for row in ready_receivers(tx) if row.holder_takes_work is not False]
        queued = tx.value(SQL.count_queued, limit=enough) if ready else 0
    by_rows = min(settings.max_sweeps, math.ceil((new + queued) / settings.rows_per_sweep))
    # Sweeps share work by receiver. Those of new rows are unknown until one has looked.
    must_be_up = settings.linger == "always" or any(s.is_retiring for s in live_sweeps(tx))
    return int(
        max(
            must_settle,
            must_be_up,
            falls_due_soon(tx, source),
            by_rows if new else min(by_rows, len(ready)),
        )
    )


def falls_due_soon(tx: Transaction, source: Source) -> bool:
    """A run takes seconds to start, so it has to be launched before a retry is due."""
    return bool(tx.value(source.query(SQL.due_soon), within=source.settings.dispatch.look_ahead))


def backlog(tx: Transaction, source: Source) -> Backlog:
    return tx.fetch_one(Backlog, source.query(SQL.backlog))


def preview(tx: Transaction, source: Source, most_ids: int = 0) -> SweepPreview:
    unusable = _unusable_origins(tx, source)
    found = tx.fetch(TargetPreview, source.query(SQL.preview), stale=STALE_AFTER, unusable=unusable)
    ids = tx.column(source.query(SQL.due_ids), limit=most_ids, unusable=unusable)
    return SweepPreview([each for each in found if each.due or each.spent], ids)


def _unusable_origins(tx: Transaction, source: Source) -> list[str]:
    allowed = source.settings.dispatch.allowed_hosts
    origins = tx.column(source.query(SQL.open_origins))
    return [origin for origin in origins if objection_to(receiver_for(origin), allowed)]


def rows_held_back(tx: Transaction) -> dict[str, int]:
    return dict(tx.tuples(SQL.rows_held_back))


def retried_by_others(tx: Transaction, source: Source) -> int:
    """Rows with an attempt in the last day that is not in Upkeep's log."""
    return int(tx.value(source.query(SQL.retried_by_others)))
