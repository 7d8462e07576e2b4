"""Dispatches, orders and messages alike: which are failing, and what each carries and became."""

from collections.abc import Sequence

from orchestration.core.arguments import Count
from orchestration.core.operations import Operations, needs
from orchestration.delivery import payloads
from orchestration.delivery.dead_letters.entries import Kind
from orchestration.delivery.dead_letters.listing import ItemFilter
from orchestration.delivery.failing import FailingItem, FailingPage, find_failing, list_failing
from orchestration.delivery.fates import Fate, fates_of
from orchestration.delivery.orders.failing import PastRestart, restarts


class Deliveries(Operations):
    @needs("viewer")
    def failing(self, wanted: ItemFilter, limit: Count, offset: Count = 0) -> FailingPage:
        """The items that have failed, and that Upkeep is still trying."""
        with self._session.reading() as tx:
            return list_failing(tx, self._session.settings, wanted, limit, offset)

    @needs("viewer")
    def failing_item(self, kind: Kind, item_id: str) -> FailingItem | None:
        with self._session.reading() as tx:
            return find_failing(tx, self._session.settings, kind, item_id)

    @needs("viewer")
    def fates(self, items: Sequence[tuple[Kind, str]]) -> dict[tuple[Kind, str], Fate]:
        with self._session.reading() as tx:
            return fates_of(tx, self._session.settings, items)

    @needs("viewer")
    def restarts(self, order_id: str) -> list[PastRestart]:
        with self._session.reading() as tx:
            return restarts(tx, order_id)

    @needs("privacy_officer")
    def payload(self, kind: Kind, item_id: str) -> payloads.Payload:
        """The view goes on record, under the item's key."""
        session = self._session
        with session.reading() as tx:
            table = payloads.table_of(tx, session.settings, kind)
        session.record_view("deliveries.payload", table, [item_id])
        with session.reading() as tx:
            return payloads.read_payload(tx, session.settings, kind, item_id)
