"""Whether Dagster's daemon is at work, judged by its heartbeats in Dagster's own database."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from orchestration.database import Queries, Transaction

SQL = Queries(__file__, "dagster_tables.sql")
_LONGEST_SILENCE = timedelta(minutes=2, seconds=30)  # the scheduler beats once a minute


@dataclass(frozen=True)
class Daemon:
    state: Literal["running", "down", "unknown"]
    last_heartbeat: datetime | None = None
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.state} ({self.detail})" if self.detail else self.state


def read_daemon(dagster: Transaction) -> Daemon:
    has_table = dagster.value("SELECT to_regclass('daemon_heartbeats')")
    if not (last := has_table and dagster.value(SQL.last_heartbeat)):
        return Daemon("down", detail="it has never run")
    if dagster.now() - last > _LONGEST_SILENCE:
        return Daemon("down", last, f"silent since {last.astimezone():%Y-%m-%d %H:%M %Z}")
    return Daemon("running", last)
