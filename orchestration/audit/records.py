"""Audit records: one for each batch of changes, naming rows by key and nothing else."""

import json
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from orchestration.database import Queries, Row, Transaction
from orchestration.database.queries import compose, join

SQL = Queries(__file__)


@dataclass(frozen=True)
class Origin:
    """Where a change comes from. The operator's name is self-declared."""

    job: str
    run_id: str | None = None
    operator: str | None = None


def record(
    tx: Transaction,
    origin: Origin,
    action: str,
    *,
    table: str | None = None,
    keys: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    details: Mapping[str, object] | None = None,
) -> None:
    tx.run(
        SQL.append,
        job=origin.job,
        run_id=origin.run_id,
        operator=origin.operator,
        action=action,
        table=table,
        keys=json.dumps(keys),
        settings=json.dumps(settings or {}, default=str),
        details=json.dumps(details or {}, default=str),
    )


def find_records(
    tx: Transaction,
    *,
    table: str | None = None,
    key: str | None = None,
    run_id: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Generator[Row, None, None]:
    """Records that match all that is given, oldest first."""
    given = {"table": table, "key": key, "run_id": run_id, "since": since, "until": until}
    tests = {
        "table": "table_name = %(table)s",
        "key": "keys @> ARRAY[%(key)s::text]",
        "run_id": "run_id = %(run_id)s",
        "since": "at >= %(since)s",
        "until": "at < %(until)s",
    }
    where = [compose(tests[name]) for name, value in given.items() if value is not None]
    query = SQL.find.format(where=join(" AND ", [compose("true"), *where]))
    for rows in tx.stream(query, 100, **given):
        yield from rows


def totals(tx: Transaction) -> dict[tuple[str, str], int]:
    """Rows changed since the beginning, by job and action."""
    return {(row.job, row.action): row.total for row in tx.rows(SQL.totals)}
