"""Alerts on Upkeep's own troubles. These work with the database gone."""

import psycopg

from orchestration.common.redaction import describe
from orchestration.core.operations import Operations
from orchestration.delivery.messages.direct import alert_directly, announce_recovery
from orchestration.health.history.failures import report_failure
from orchestration.outbox import Alert


class Alerts(Operations):
    def report_failed_run(self, reason: str) -> None:
        """For the job and the run that the actor names."""
        report_failure(self._session.database, self._session.settings, self._session.actor, reason)

    def report_outage(self) -> str | None:
        """Alert if the database is unreachable, and return why; or say that it is back."""
        settings, actor = self._session.settings, self._session.actor
        try:
            with self._session.database.transaction(read_only=True):
                pass
        except psycopg.OperationalError as error:
            alert = Alert("DATABASE UNREACHABLE", {"Error": describe(error)})
            alert_directly(settings, actor, "database", alert)
            return describe(error)
        announce_recovery(settings, actor, "database", Alert("DATABASE RECOVERED"))
        return None
