"""Upkeep's own order ledger. Its callers both change orders and see what is in them."""

from collections.abc import Sequence

from orchestration.core.operations import Operations, needs
from orchestration.delivery.orders.ledger import Ledger
from orchestration.delivery.orders.service import EligiblePage, Failure, Order, RetryCount


class Orders(Operations):
    @needs("operator", "privacy_officer", records_view=True)
    def eligible(self, limit: int, max_retries: int, statuses: Sequence[str] = ()) -> EligiblePage:
        """Failed orders with fewer retries than that, oldest failure first."""
        return self._ledger().eligible(limit, max_retries, statuses)

    @needs("operator", "privacy_officer", records_view=True)
    def get(self, order_id: str) -> Order:
        return self._ledger().order(order_id)

    @needs("operator", "privacy_officer", records_view=True)
    def retry_count(self, order_id: str) -> RetryCount:
        return self._ledger().retry_count(order_id)

    @needs("operator", "privacy_officer", records_view=True)
    def report_failure(self, failure: Failure, order: Order | None = None) -> None:
        """An order's first failure must bring the order."""
        with self._session.changing():
            self._ledger().report_failure(failure, order)

    @needs("operator", "privacy_officer", records_view=True)
    def report_completion(self, order_id: str) -> None:
        with self._session.changing():
            self._ledger().report_completion(order_id)

    @needs("operator", "privacy_officer", records_view=True)
    def count_retry(self, failure: Failure) -> None:
        with self._session.changing():
            self._ledger().increment(failure)

    @needs("operator", "privacy_officer", records_view=True)
    def reset(self, order_id: str) -> Order:
        """Put it back into processing."""
        with self._session.changing():
            self._ledger().reset(order_id)
        return self._ledger().order(order_id)

    @needs("operator", "privacy_officer", records_view=True)
    def dead_letter(self, failure: Failure) -> None:
        with self._session.changing():
            self._ledger().move_to_dlq(failure)

    @needs("operator", "privacy_officer", records_view=True)
    def cancel(self, order_id: str, reason: str) -> None:
        with self._session.changing():
            self._ledger().cancel(order_id, reason)

    def _ledger(self) -> Ledger:
        return Ledger(self._session.database, self._session.settings, self._session.actor)
