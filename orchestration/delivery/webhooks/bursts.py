"""The alert for many failed dispatches within an hour."""

from datetime import timedelta

from orchestration.audit import Actor
from orchestration.database import Queries, Transaction
from orchestration.delivery.webhooks.source import Source
from orchestration.outbox import Alert, queue_alerts
from orchestration.outbox.alerts import begin_trouble, was_announced

SQL = Queries(__file__)
_TROUBLE, _REMIND_AFTER = "dispatch-burst", timedelta(hours=1)


def unreported_burst(tx: Transaction, source: Source) -> int:
    """The failures of the last hour if they are worth an alert, else 0. It writes nothing."""
    failures: int = tx.value(source.query(SQL.recent_failures))
    too_many = failures > source.settings.dispatch.burst_threshold
    return failures if too_many and not was_announced(tx, _TROUBLE, _REMIND_AFTER) else 0


def alert_on_burst(tx: Transaction, source: Source) -> int:
    """Return the failures of the last hour if they are worth an alert, else 0."""
    failures = unreported_burst(tx, source)
    if not (failures and begin_trouble(tx, _TROUBLE, _REMIND_AFTER)):
        return 0
    alert = Alert("DISPATCH FAILURE BURST", {"New failures in the last hour": failures})
    queue_alerts(tx, source.settings, Actor("dispatch_failure_bursts"), [alert])
    return failures
