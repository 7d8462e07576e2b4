"""Carries out the step that an order needs."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from orchestration.common.camel_case import CamelModel
from orchestration.common.errors import ConflictError, ServiceError
from orchestration.database import Queries
from orchestration.database.leases import Lease
from orchestration.delivery.dead_letters.entries import DeadLetter, open_entry_for
from orchestration.delivery.dead_letters.resolution import Decision, add_note, close_recovered
from orchestration.delivery.orders import steps
from orchestration.delivery.orders.attempts import (
    ResetRefusedError,
    RestartAttempt,
    carry_out,
    plan,
)
from orchestration.delivery.orders.backend import Backend
from orchestration.delivery.orders.dead import dead_letter
from orchestration.delivery.orders.decisions import finish_decision
from orchestration.delivery.orders.service import TABLE, Failure
from orchestration.delivery.pauses import fault_of
from orchestration.outbox import Alert, queue_alerts
from orchestration.outbox.alerts import begin_trouble, was_announced

SQL = Queries(__file__)
_REMIND_AFTER = timedelta(days=1)


class OrderResult(CamelModel):
    order_id: str
    result: Literal["restarted", "movedToDlq", "skipped", "error"]
    new_workflow_id: str | None = None
    reason: str | None = None
    tidied_up: bool = Field(False, exclude=True)  # skipped, but its dead letter or attempt changed

    @property
    def is_change(self) -> bool:
        return self.result in ("restarted", "movedToDlq")


def is_needed(backend: Backend, step: steps.NextStep) -> bool:
    if isinstance(step, steps.LeaveAlone):
        with backend.database.transaction(read_only=True) as tx:
            return not was_announced(tx, f"orders: {step.reason}", _REMIND_AFTER)
    return not isinstance(step, steps.Skip)


def handle(backend: Backend, order_id: str, listed: Failure | None, dry_run: bool) -> OrderResult:
    step = steps.next_step(backend, order_id, listed)
    if isinstance(step, steps.Skip | steps.LeaveAlone) and (
        dry_run or not is_needed(backend, step)
    ):
        return skipped(order_id, step.reason)
    if dry_run:
        return _foreseen(backend, order_id, step)
    with backend.lease(order_id) as lease:
        return _act(backend, lease, order_id, steps.next_step(backend, order_id, listed))


def _foreseen(backend: Backend, order_id: str, step: steps.NextStep) -> OrderResult:
    match step:
        case steps.Restart() | steps.Resume():
            backend.require_workflows()
            return OrderResult(order_id=order_id, result="restarted")
        case steps.GiveUp() | steps.FinishMove():
            return OrderResult(order_id=order_id, result="movedToDlq")
    return skipped(order_id, "only its dead letter or attempt is to be closed")


def _act(backend: Backend, lease: Lease, order_id: str, step: steps.NextStep) -> OrderResult:
    match step:
        case steps.Skip(reason):
            return skipped(order_id, reason)
        case steps.LeaveAlone(reason):
            _tell_people(backend, lease, order_id, reason)
            return skipped(order_id, reason)
        case steps.Restart(failure, first_count):
            backend.require_workflows().require_ready()
            with lease.transaction() as tx:
                attempt = plan(tx, failure, first_count)
            return _restart(backend, lease, attempt, resumed=False)
        case steps.Resume(attempt):
            return _restart(backend, lease, attempt, resumed=True)
        case steps.GiveUp(failure):
            # Upkeep's entry comes first: once the service has moved the order, it lists it no more.
            with lease.transaction() as tx:
                dead_letter(tx, backend.settings, backend.actor, failure, service_knows=False)
                entry = open_entry_for(tx, "order", order_id)
            assert entry
            return _move(backend, lease, entry)
        case steps.FinishMove(entry):
            return _move(backend, lease, entry)
        case steps.FinishDecision(entry):
            decision = Decision(**(entry.pending_decision or {}))
            finish_decision(backend, lease, entry, decision)
            return skipped(order_id, f"its {decision.resolution} was finished", tidied_up=True)
        case steps.Complete():
            backend.service.report_completion(order_id)
            with lease.transaction() as tx:
                tx.run(SQL.end_attempts, order_id=order_id)
            return skipped(order_id, "it has ended", tidied_up=True)
        case steps.Close():
            with lease.transaction() as tx:
                tx.run(SQL.note_ended, order_id=order_id)
                close_recovered(tx, backend.actor, "order", TABLE, [order_id])
            return skipped(order_id, "it has ended", tidied_up=True)


def _tell_people(backend: Backend, lease: Lease, order_id: str, reason: str) -> None:
    """Once a day for each reason, however many orders it holds for."""
    facts, advice = (
        {"Order": order_id, "Why": reason},
        "It is not restarted, nor are others like it.",
    )
    alert = Alert("ORDER LEFT ALONE", facts, advice, "upkeep run reprocess_orders --dry-run")
    with lease.transaction() as tx:
        if begin_trouble(tx, f"orders: {reason}", _REMIND_AFTER):
            queue_alerts(tx, backend.settings, backend.actor, [alert])


def _restart(
    backend: Backend, lease: Lease, attempt: RestartAttempt, *, resumed: bool
) -> OrderResult:
    try:
        if not carry_out(backend, lease, attempt, resumed=resumed):
            return skipped(attempt.order_id, "it has ended", tidied_up=True)
    except ResetRefusedError:
        # Otherwise each run would count another retry for an order that cannot have one.
        refused = attempt.failure.model_copy(update={"failure_status": "reset_refused"})
        with lease.transaction() as tx:
            dead_letter(tx, backend.settings, backend.actor, refused, service_knows=True)
        raise
    workflow = attempt.workflow_id
    return OrderResult(order_id=attempt.order_id, result="restarted", new_workflow_id=workflow)


def _move(backend: Backend, lease: Lease, entry: DeadLetter) -> OrderResult:
    """Services answer a repeated move with an error, so the second error ends the matter."""
    moves_left = entry.details["moves_left"] - 1
    with lease.transaction() as tx:
        tx.run(SQL.set_moves_left, id=entry.id, moves_left=max(moves_left, 1))
    note = None
    try:
        backend.service.move_to_dlq(Failure.model_validate(entry.details["failure"]))
    except (ServiceError, ConflictError) as error:
        is_the_paths = isinstance(error, ServiceError) and fault_of(error).blame.endswith("path")
        if moves_left or is_the_paths:
            raise
        note = f"{error} to the repeated move; it most likely has the order in its queue already"
    with lease.transaction() as tx:
        tx.run(SQL.set_moves_left, id=entry.id, moves_left=0)
        if note:
            add_note(tx, entry, "move_unconfirmed", None, note)
    return OrderResult(order_id=entry.item_id, result="movedToDlq")


def skipped(order_id: str, reason: str, *, tidied_up: bool = False) -> OrderResult:
    return OrderResult(order_id=order_id, result="skipped", reason=reason, tidied_up=tidied_up)
