"""Whether Dagster's daemon is at work, judged by its heartbeats in Dagster's own database."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import psycopg

from orchestration.database import Database
from orchestration.redaction import describe

_LONGEST_SILENCE = timedelta(minutes=3)  # it beats every 30 seconds
# The column `timestamp` has no zone, so the time is taken from the body.
_LAST_HEARTBEAT = """
SELECT to_timestamp(min((body::json ->> 'timestamp')::float8)) FROM daemon_heartbeats
WHERE daemon_type IN ('SCHEDULER', 'SENSOR')"""


@dataclass(frozen=True)
class Daemon:
    state: Literal["running", "down", "unknown"]
    last_heartbeat: datetime | None = None
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.state} ({self.detail})" if self.detail else self.state


def read_daemon(dagster_database_url: str) -> Daemon:
    try:
        with Database(dagster_database_url) as database, database.transaction(read_only=True) as tx:
            last, now = tx.value(_LAST_HEARTBEAT), tx.now()
    except psycopg.errors.UndefinedTable:
        last = None
    except psycopg.Error as error:
        return Daemon("unknown", detail=f"Dagster's database cannot be read: {describe(error)}")
    if last is None:
        return Daemon("down", detail="it has never run")
    if now - last > _LONGEST_SILENCE:
        return Daemon("down", last, f"silent since {last.astimezone():%Y-%m-%d %H:%M %Z}")
    return Daemon("running", last)
