"""Puts a failed run on record, and alerts about it."""

from datetime import timedelta

import psycopg

from orchestration.audit import Actor, record
from orchestration.database import Database
from orchestration.delivery.messages.direct import alert_directly
from orchestration.delivery.pauses.paths import list_pauses
from orchestration.outbox import Alert, queue_alerts
from orchestration.outbox.alerts import begin_trouble
from orchestration.outbox.messages import alert_channels
from orchestration.settings import Settings


def report_failure(database: Database, settings: Settings, actor: Actor, reason: str) -> None:
    """A job that keeps failing alerts once an hour."""
    alert = Alert("RUN FAILED", {"Job": actor.job, "Error": reason}, command="upkeep doctor")
    goes_directly = actor.job == "deliver_outbox" and bool(alert_channels(settings))
    try:
        with database.transaction() as tx:
            record(tx, actor, "run_failed")
            if any(path.cause in reason for path in list_pauses(tx, "outbox", "order")):
                return  # that pause has had its alert
            if not goes_directly and begin_trouble(tx, f"job {actor.job}", timedelta(hours=1)):
                queue_alerts(tx, settings, actor, [alert])
    except psycopg.Error:
        goes_directly = True
    if goes_directly:
        alert_directly(settings, actor, f"job-{actor.job}", alert)
