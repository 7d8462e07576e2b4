"""Copies the ids of due rows into the queue, and says which receivers have some."""

import json
from dataclasses import dataclass

from orchestration.database import Database, Queries
from orchestration.database.queries import compose
from orchestration.dispatch.addresses import receiver_for
from orchestration.dispatch.backlog import BY_INDEX, live_sweeps
from orchestration.dispatch.source import Source

SQL = Queries(__file__)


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
