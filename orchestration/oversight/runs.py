"""Puts the end of a run on record, and alerts on failure and recovery."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import psycopg

from orchestration.audit import Origin, record
from orchestration.database import Database, Queries, Transaction
from orchestration.notifications.direct import alert_directly
from orchestration.outbox import Alert, queue_alerts
from orchestration.outbox.alerts import begin_trouble, end_trouble
from orchestration.settings import Settings

SQL = Queries(__file__)


def record_run(
    tx: Transaction,
    settings: Settings,
    origin: Origin,
    counts: Mapping[str, int],
    in_force: Mapping[str, object],
    *,
    succeeded: bool,
) -> None:
    record(tx, origin, "run", settings=in_force, details=counts)
    if succeeded:
        tx.run(SQL.note_success, job=origin.job, run_id=origin.run_id)
        if end_trouble(tx, f"job {origin.job}"):
            queue_alerts(tx, settings, origin, [Alert("JOB RECOVERED", {"Job": origin.job})])


def report_failure(database: Database, settings: Settings, origin: Origin, reason: str) -> None:
    """A job that keeps failing alerts once an hour."""
    alert = Alert("RUN FAILED", {"Job": origin.job, "Error": reason}, command="upkeep doctor")
    goes_directly = origin.job == "deliver_outbox"
    try:
        with database.transaction() as tx:
            record(tx, origin, "run_failed")
            if not goes_directly and begin_trouble(tx, f"job {origin.job}", timedelta(hours=1)):
                queue_alerts(tx, settings, origin, [alert])
    except psycopg.Error:
        goes_directly = True
    if goes_directly:
        alert_directly(settings, origin, f"job-{origin.job}", alert)


def last_successes(tx: Transaction) -> dict[str, datetime]:
    return dict(tx.rows(SQL.last_successes))
