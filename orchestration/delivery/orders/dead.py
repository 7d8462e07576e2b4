"""Makes an order a dead letter, with its event and its alert."""

from orchestration.audit import Actor
from orchestration.audit.events import Event, publish
from orchestration.common.redaction import clean, plain_code
from orchestration.database import Queries, Transaction
from orchestration.delivery.dead_letters.entries import NewDeadLetter, open_entries
from orchestration.delivery.orders.service import TABLE, Failure
from orchestration.outbox import Alert, queue_alerts
from orchestration.settings import Settings

SQL = Queries(__file__)


def cleaned(failure: Failure) -> Failure:
    """The failure as Upkeep may store it. Names remain, so only a privacy officer may read it."""
    texts = failure.model_dump(by_alias=False, include={"failure_status", "failure_reason"})
    return failure.model_copy(update={name: clean(text) for name, text in texts.items()})


def dead_letter(
    tx: Transaction,
    settings: Settings,
    actor: Actor,
    failure: Failure,
    *,
    service_knows: bool,
    error: str = "its workflow failed",
) -> None:
    """Every role reads `error`, so it is in Upkeep's own words."""
    failure = cleaned(failure)
    order_id, cause = failure.order_id, plain_code(failure.failure_status)
    details = {"failure": failure.model_dump(mode="json"), "moves_left": 0 if service_knows else 2}
    target = settings.orders.workflow_type
    dead = NewDeadLetter(
        order_id, target, cause, error, failure.retry_count, details, failure.failed_at
    )
    entry = open_entries(tx, actor, "order", TABLE, [dead]).get(order_id)
    if entry is None:
        return
    tx.run(SQL.end_attempts, order_id=order_id)
    payload = failure.model_dump(include={"order_id", "customer_id", "retry_count"})
    payload["failureStatus"] = cause
    publish(tx, [Event("OrderMovedToDeadLetterQueue", payload, order_id)], TABLE)
    facts = {"Entry": entry, "Order": order_id, "Status": cause, "Retries": failure.retry_count}
    advice = "It will not be restarted again. A person must act."
    alert = Alert("ORDER DEAD LETTER", facts, advice, f"upkeep dlq show {entry}")
    queue_alerts(tx, settings, actor, [alert])
