"""Whether Dagster's daemon is at work, judged by its heartbeats in Dagster's own database."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import psycopg

from orchestration.database import Database
from orchestration.health.doctor import Note
from orchestration.redaction import describe
from orchestration.settings import Settings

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


def daemon_note(daemon: Daemon, settings: Settings) -> Note:
    if daemon.state == "running":
        return Note("daemon", "ok", "Dagster's daemon is running")
    if daemon.state == "unknown":
        text = f"Whether Dagster's daemon runs is {daemon}"
        fix = "point DAGSTER_POSTGRES_URL at the database that the daemon uses"
    else:
        text = f"Dagster's daemon is {daemon}, so no job starts by itself"
        fix = "run: upkeep up"
    # While a database is still being fitted, nobody expects the daemon yet.
    return Note("daemon", "warning" if settings.live else "info", text, fix)
