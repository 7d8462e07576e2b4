"""What keeps a run from taking too much, or taking it too fast."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta

from orchestration.common.errors import ConflictError, UpkeepError
from orchestration.database import Database, Queries, Transaction
from orchestration.database.queries import compose
from orchestration.retention.rule import Rule
from orchestration.retention.spool import Batch

SQL = Queries(__file__)
_SECONDS_TO_WAIT_FOR_REPLICAS = 3600
_GENTLE_ROWS_A_SECOND = 3800  # a million in under five minutes
_LEAST_REST = 3  # times as long as the batch took
_LONGEST_REST_SECONDS = 15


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


def paced(database: Database, rule: Rule, batches: Iterable[Batch]) -> Iterator[Batch]:
    """Hands out each batch once the rule's rate and the replicas allow it."""
    options, earliest = rule.options, 0.0
    for batch in batches:
        time.sleep(max(0, earliest - time.monotonic()))
        if options.max_replica_lag:
            _wait_for_replicas(database, options.max_replica_lag)
        if options.rate:
            earliest = time.monotonic() + len(batch.keys) / options.rate
        yield batch


def with_rests(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The application's commits wait for the log that a batch writes, so batches must be rare.

    A server that is busy takes longer over a batch, and so gets a longer rest.
    """
    for batch in batches:
        started = time.monotonic()
        yield batch
        worked = time.monotonic() - started
        for_usual_rate = len(batch.keys) / _GENTLE_ROWS_A_SECOND - worked
        time.sleep(min(max(for_usual_rate, _LEAST_REST * worked), _LONGEST_REST_SECONDS))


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
