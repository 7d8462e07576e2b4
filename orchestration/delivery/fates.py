"""What has become of a dispatch, an order or a message, by the newest that Upkeep knows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from orchestration.common.errors import NotApplicableError, NotFoundError
from orchestration.database import Queries, Transaction
from orchestration.delivery.dead_letters.entries import Kind, open_entry_for
from orchestration.delivery.orders.service import workflow_id
from orchestration.delivery.webhooks.failing import find_dispatch
from orchestration.delivery.webhooks.source import Source
from orchestration.settings import Settings

SQL = Queries(__file__, "fates.sql")
_DISPATCHES = {"paused": "Waits until its target resumes", "exhausted": "Has no attempt left"}
_MESSAGES = {
    "waiting": "Waits to be sent",
    "digested": "Taken into a digest",
    "logged": "Only logged",
}
_ORDERS = {
    "completed": "it has completed",
    "processing": "it is running",
    "cancelled": "the order was cancelled",
}


@dataclass(frozen=True)
class Fate:
    text: str
    at: datetime | None = None
    is_good: bool = False
    dead_letter: str | None = None  # the one that is open


@dataclass(frozen=True)
class _Order:
    number: int | None  # of Upkeep's last restart
    at: datetime | None
    status: str | None  # None: an order service has it
    has_ended: bool
    was_cancelled: bool


def fates_of(
    tx: Transaction, settings: Settings, items: Sequence[tuple[Kind, str]]
) -> dict[tuple[Kind, str], Fate]:
    """An item of which nothing is known has none."""
    source = None
    with suppress(NotApplicableError):
        source = Source.find(tx, settings)

    def fate_of(kind: Kind, item_id: str) -> Fate | None:
        if entry := open_entry_for(tx, kind, item_id):
            return Fate(
                f"Is dead letter {entry.reference}", entry.created_at, dead_letter=entry.reference
            )
        if kind == "dispatch":
            return _of_dispatch(tx, source, item_id)
        return _of_order(tx, item_id) if kind == "order" else _of_message(tx, item_id)

    return {item: fate for item in items if (fate := fate_of(*item))}


def _of_dispatch(tx: Transaction, source: Source | None, item_id: str) -> Fate | None:
    state = None
    with suppress(NotFoundError):
        state = find_dispatch(tx, source, item_id).state if source else None
    if state not in (None, "resolved", "outside_filter"):
        return Fate(_DISPATCHES.get(str(state), "Waits for its next attempt"))
    for what, at in tx.tuples(SQL.end_of_dispatch, id=item_id):
        return Fate(what.capitalize(), at, is_good=what == "delivered")
    return Fate("Settled in the application's table") if state else None


def _of_order(tx: Transaction, item_id: str) -> Fate | None:
    order = tx.fetch_one(_Order, SQL.order, id=item_id)
    if order.was_cancelled:
        return Fate("Cancelled")
    if not order.number:
        return Fate(f"The order's status is {order.status}") if order.status else None
    if order.status:
        state = _ORDERS.get(order.status, "it has failed again")
    else:
        state = (
            "the order has ended" if order.has_ended else "the order service knows how it went on"
        )
    text = f"Restarted as workflow {workflow_id(item_id, order.number)}; {state}"
    return Fate(text, order.at, is_good=order.status == "completed")


def _of_message(tx: Transaction, item_id: str) -> Fate | None:
    is_number = item_id.isascii() and item_id.isdigit() and len(item_id) < 19
    for status, at in tx.tuples(SQL.message, id=int(item_id)) if is_number else ():
        return Fate(_MESSAGES.get(status, status.capitalize()), at, is_good=status == "sent")
    return None
