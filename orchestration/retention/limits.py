"""What keeps a run from taking too much, or taking it too fast."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta

from orchestration.database import Database, Queries, Transaction
from orchestration.database.queries import compose
from orchestration.errors import ConflictError, UpkeepError
from orchestration.retention.rule import Rule

SQL = Queries(__file__)
_SECONDS_TO_WAIT_FOR_REPLICAS = 3600


def rows_in_table(tx: Transaction, rule: Rule) -> int:
    return int(tx.value(compose("SELECT count(*) FROM {}", rule.table.sql)))


def require_allowed_share(tx: Transaction, rule: Rule, rows: int) -> None:
    most = rule.options.max_share
    if most and rows and rows > most * (total := rows_in_table(tx, rule)):
        raise ConflictError(
            f"{rule.job} would take {rows:,} of the {total:,} rows of {rule.table.label}, and "
            f"max_share allows {most * 100:g}%. Nothing was changed. If that is right, raise "
            "max_share, or take a part with --limit"
        )


def paced(database: Database, rule: Rule, batches: Iterable[list[str]]) -> Iterator[list[str]]:
    """Hands out each batch once the rule's rate and the replicas allow it."""
    options, earliest = rule.options, 0.0
    for keys in batches:
        time.sleep(max(0, earliest - time.monotonic()))
        if options.max_replica_lag:
            _wait_for_replicas(database, options.max_replica_lag)
        if options.rate:
            earliest = time.monotonic() + len(keys) / options.rate
        yield keys


def replica_lag(tx: Transaction) -> timedelta:
    [(is_hidden, lag)] = tx.tuples(SQL.replica_lag)
    if is_hidden:
        raise UpkeepError("max_replica_lag needs to see the replicas; grant pg_monitor to the role")
    return lag or timedelta()


def _wait_for_replicas(database: Database, most: timedelta) -> None:
    deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_REPLICAS
    while time.monotonic() < deadline:
        with database.transaction(read_only=True) as tx:
            if replica_lag(tx) <= most:
                return
        time.sleep(0.5)
    raise UpkeepError("a replica has lagged for an hour; the next run takes the rest")
