"""The check on failed orders. It asks the order service, or else Upkeep's own ledger."""

from dataclasses import replace
from datetime import datetime, timedelta

from orchestration.audit import Actor
from orchestration.audit.checks import CheckContext, Checks, Finding
from orchestration.common import backoff
from orchestration.common.errors import NotApplicableError
from orchestration.delivery.orders.backend import open_backend
from orchestration.delivery.orders.listing import list_eligible
from orchestration.delivery.orders.service import (
    EligiblePage,
    Order,
    has_status,
    last_progress,
    retry_count_of,
)
from orchestration.settings.delivery import OrderSettings

ORDERS = Checks("reprocessed_orders", "reprocess_orders")

_SLACK = timedelta(hours=1)
_LONGEST_WAIT = timedelta(days=365)
_LEDGER_IS_USED = "SELECT EXISTS (SELECT FROM upkeep.orders)"
_WITH_DEAD_LETTER = "SELECT item_id FROM upkeep.dead_letters WHERE kind = 'order' AND is_open"
_RESTARTED_SINCE = "SELECT order_id FROM upkeep.order_attempts WHERE created_at > %(since)s"


@ORDERS.error
def no_failed_order_is_overdue(context: CheckContext) -> Finding:
    """No failed order has waited for an hour longer than the longest backoff."""
    tx, settings, orders = context.tx, context.settings, context.settings.orders
    if not (settings.order_service_url or tx.value(_LEDGER_IS_USED)):
        raise NotApplicableError("there is no order service, and no order in Upkeep's ledger")
    longest_wait = backoff.exponential(orders.backoff_step, orders.max_retries, _LONGEST_WAIT)
    since = tx.now() - longest_wait - _SLACK
    # A service may go on listing an order, with its first failure's time, after it was dealt with.
    dealt_with = {*tx.column(_WITH_DEAD_LETTER), *tx.column(_RESTARTED_SINCE, since=since)}
    with open_backend(context.database, settings, Actor("check_compliance")) as backend:
        page = list_eligible(backend.service, orders.max_retries, orders.failure_statuses)
        service = backend.service
        times = {
            each.order_id: each.failed_at
            or retry_count_of(service, each.order_id, 0).last_failure_at
            for each in page.failures
            if each.order_id not in dealt_with
        }
        waiting = {
            order: time
            for order, time in times.items()
            if not ((time and time >= since) or _has_moved_on(service.order(order), time, orders))
        }
    overdue = [order for order, time in waiting.items() if time]
    overdue += [order for order in page.unreadable if order not in dealt_with]
    if gap := _gap_in(page):
        return replace(Finding.of(overdue), error=gap)
    if undated := [order for order, time in waiting.items() if not time]:
        cause = "the order service does not say when these orders failed, so they may be overdue"
        return replace(Finding.of(overdue + undated), error=cause)
    return Finding.of(overdue)


def _gap_in(page: EligiblePage) -> str | None:
    """An order that is not listed may be overdue, whatever the service's reason is."""
    listed = len(page.failures) + len(page.unreadable)
    if listed < page.total:
        return f"the order service counts {page.total:,} failed orders, and lists only {listed:,}"
    if page.may_be_cut:
        return f"the order service lists at most {listed:,} failed orders, and may have more"
    return None


def _has_moved_on(order: Order, failed_at: datetime | None, settings: OrderSettings) -> bool:
    progress = last_progress(order) if has_status(order, settings.running_statuses) else None
    has_progressed = progress and failed_at and progress > failed_at
    return has_status(order, settings.finished_statuses) or bool(has_progressed)
