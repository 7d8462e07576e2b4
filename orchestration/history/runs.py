"""Puts the end of a run on record, and alerts on failure and recovery."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import psycopg

from orchestration.audit import Actor, record
from orchestration.database import Database, Queries, Transaction
from orchestration.notifications.direct import alert_directly
from orchestration.outbox import Alert, queue_alerts
from orchestration.outbox.alerts import begin_trouble, end_trouble
from orchestration.pausing.paths import paused_paths
from orchestration.settings import Settings

SQL = Queries(__file__)


def record_run(
    tx: Transaction,
    settings: Settings,
    actor: Actor,
    counts: Mapping[str, int],
    in_force: Mapping[str, object],
    *,
    succeeded: bool,
    caught_up: bool = True,
) -> None:
    """A run that a limit or a past day kept from `caught_up` is not the job's last success."""
    record(tx, actor, "run", settings=in_force, details=counts)
    if succeeded and caught_up:
        tx.run(SQL.note_success, job=actor.job, run_id=actor.run_id)
        if end_trouble(tx, f"job {actor.job}"):
            queue_alerts(tx, settings, actor, [Alert("JOB RECOVERED", {"Job": actor.job})])


def report_failure(database: Database, settings: Settings, actor: Actor, reason: str) -> None:
    """A job that keeps failing alerts once an hour."""
    alert = Alert("RUN FAILED", {"Job": actor.job, "Error": reason}, command="upkeep doctor")
    goes_directly = actor.job == "deliver_outbox"
    try:
        with database.transaction() as tx:
            record(tx, actor, "run_failed")
            if any(path.cause in reason for path in paused_paths(tx, "outbox", "order")):
                return  # that pause has had its alert
            if not goes_directly and begin_trouble(tx, f"job {actor.job}", timedelta(hours=1)):
                queue_alerts(tx, settings, actor, [alert])
    except psycopg.Error:
        goes_directly = True
    if goes_directly:
        alert_directly(settings, actor, f"job-{actor.job}", alert)


def last_successes(tx: Transaction) -> dict[str, datetime]:
    return dict(tx.tuples(SQL.last_successes))
