"""Carries out what a person decided about a dead-lettered order."""

import json
from collections.abc import Sequence
from dataclasses import replace

from orchestration.common.errors import ConflictError, NotFoundError, ServiceError, UpkeepError
from orchestration.database.leases import BusyError, Lease
from orchestration.delivery.dead_letters.entries import DeadLetter
from orchestration.delivery.dead_letters.resolution import (
    Decision,
    Outcome,
    Resolver,
    add_note,
    lock_entries,
    set_pending,
)
from orchestration.delivery.orders.attempts import carry_out, last_attempt, plan
from orchestration.delivery.orders.backend import Backend, open_backend
from orchestration.delivery.orders.service import TABLE, Failure, has_status, retry_count_of
from orchestration.outbox import Message, queue


def resolve_orders(resolver: Resolver, entries: Sequence[DeadLetter]) -> list[Outcome]:
    outcomes = []
    with open_backend(resolver.database, resolver.settings, resolver.actor) as backend:
        for entry in entries:
            try:
                outcomes.append(Outcome(entry, untold=_resolve(backend, resolver, entry)))
            except UpkeepError as error:
                outcomes.append(Outcome(entry, error))
    return outcomes


def finish_decision(
    backend: Backend, lease: Lease, entry: DeadLetter, decision: Decision
) -> list[str]:
    """Do what is left of a decision on record. Return who could not be told."""
    backend = replace(backend, actor=replace(backend.actor, operator=decision.by))
    messages, untold = [], []
    try:
        if decision.resolution == "manual_retry":
            _retry(backend, lease, entry)
        elif decision.resolution == "cancelled":
            news = _cancel(backend, entry, decision)
            messages = [news] if backend.settings.outbox.customer_calls else []
    except BusyError:
        raise
    except (ConflictError, NotFoundError) as refusal:
        with lease.transaction() as tx:
            set_pending(tx, entry, None)
            add_note(tx, entry, f"{decision.resolution}_refused", decision.by, str(refusal))
        raise ConflictError(f"{refusal}. {entry.reference} stays open") from None
    if messages and not backend.settings.customer_webhook_url:
        untold.append("the customer: UPKEEP_CUSTOMER_WEBHOOK_URL is not set")
    try:
        backend.service.label(entry.item_id, decision)
    except ServiceError as error:
        untold.append(f"the order service's own queue: {error}")
    except (ConflictError, NotFoundError):
        pass  # the service has no entry left to label
    with lease.transaction() as tx:
        queue(tx, messages)
        resolver = Resolver(backend.database, backend.settings, backend.actor, decision)
        return resolver.conclude(tx, [entry], TABLE, untold)


def _resolve(backend: Backend, resolver: Resolver, entry: DeadLetter) -> list[str]:
    decision = resolver.decision
    if decision.resolution == "manual_retry":
        backend.require_workflows()
    with backend.lease(entry.item_id) as lease:
        with lease.transaction() as tx:
            [entry] = lock_entries(tx, [entry])
            if objection := resolver.objection(entry):
                raise objection
            pending = entry.pending_decision and entry.pending_decision["resolution"]
            if pending and pending != decision.resolution:
                raise ConflictError(f"{entry.reference} is in the middle of {pending}; finish that")
            set_pending(tx, entry, decision)
        try:
            return finish_decision(backend, lease, entry, decision)
        except ServiceError as error:
            raise ServiceError(
                f"{error}. The decision is kept; reprocess_orders finishes it"
            ) from None


def _retry(backend: Backend, lease: Lease, entry: DeadLetter) -> None:
    with lease.transaction() as tx:
        attempt = last_attempt(tx, entry.item_id)
    resumed = attempt is not None and attempt.dead_letter_id == entry.id
    if attempt is None or not resumed:
        count = retry_count_of(backend.service, entry.item_id, entry.attempts).retry_count
        failure = Failure.model_validate(entry.details["failure"] | {"retryCount": count})
        with lease.transaction() as tx:
            # This restart is the first of the fresh set.
            attempt = plan(tx, failure, first_count=count - 1, dead_letter_id=entry.id)
    if attempt.is_unfinished and not carry_out(backend, lease, attempt, resumed=resumed):
        raise ConflictError(f"order {entry.item_id} has already ended")


def _cancel(backend: Backend, entry: DeadLetter, decision: Decision) -> Message:
    reason = decision.customer_reason or "The order could not be fulfilled."
    order = backend.service.order(entry.item_id)
    if not has_status(order, ("cancelled", "canceled")):
        if has_status(order, backend.settings.orders.finished_statuses):
            raise ConflictError(f"order {entry.item_id} has already ended")
        backend.service.cancel(entry.item_id, reason)
    news = {"orderId": entry.item_id, "customerId": order.get("customerId"), "reason": reason}
    return Message(
        "customer", "order_cancelled", json.dumps(news), about_table=TABLE, about_key=entry.item_id
    )
