"""Sending Upkeep's own mail, alerts and webhook calls."""

from orchestration.core.operations import Operations
from orchestration.core.shared.mapped import privacy_scope
from orchestration.delivery.messages import delivery
from orchestration.delivery.messages.report import DeliveryReport
from orchestration.outbox.messages import RECIPIENT
from orchestration.privacy.settling import settle_all


class Outbox(Operations):
    def deliver(self) -> DeliveryReport:
        with self._session.changing() as database:
            report = delivery.deliver(database, self._session.settings, self._session.actor)
            if any(channel.startswith(RECIPIENT) for channel, _ in report.counts):
                settle_all(privacy_scope(self._session))
        return report

    def has_work(self) -> bool:
        with self._session.reading() as tx:
            return delivery.has_work(tx, self._session.settings)
