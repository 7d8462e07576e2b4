"""Sending Upkeep's own mail, alerts and webhook calls."""

from orchestration.core.session import Operations
from orchestration.notifications import delivery
from orchestration.notifications.report import DeliveryReport


class Outbox(Operations):
    def deliver(self) -> DeliveryReport:
        with self._session.changing() as database:
            return delivery.deliver(database, self._session.settings, self._session.actor)

    def has_work(self) -> bool:
        with self._session.reading() as tx:
            return delivery.has_work(tx, self._session.settings)
