"""Goes through the failed orders. One order's error never stops the rest."""

import time
from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from orchestration.audit import record
from orchestration.camel_case import CamelModel
from orchestration.database import Queries
from orchestration.database.leases import BusyError, Lease
from orchestration.dead_letters.entries import Entry, open_entry_for
from orchestration.dead_letters.resolution import Decision, add_note, close_recovered
from orchestration.errors import ConflictError, ServiceError, UpkeepError
from orchestration.orders import steps
from orchestration.orders.attempts import Attempt, ResetRefusedError, carry_out, plan
from orchestration.orders.backend import Backend
from orchestration.orders.dead import dead_letter
from orchestration.orders.decisions import finish_decision
from orchestration.orders.listing import list_eligible
from orchestration.orders.service import TABLE, Failure
from orchestration.wording import counted

SQL = Queries(__file__)
JOB = "reprocess_orders"


class OrderResult(CamelModel):
    order_id: str
    result: Literal["restarted", "movedToDlq", "skipped", "error"]
    new_workflow_id: str | None = None
    reason: str | None = None
    tidied_up: bool = Field(False, exclude=True)  # skipped, but its dead letter or attempt changed


def reprocess(
    backend: Backend, *, limit: int | None = None, dry_run: bool = False
) -> list[OrderResult]:
    """`limit` caps the orders that are restarted or moved."""
    results, changed = [], 0
    for order_id, listed, problem in _candidates(backend):
        if changed == limit:
            break
        try:
            if problem:
                raise ServiceError(problem)
            result = _handle(backend, order_id, listed, dry_run)
        except BusyError:
            result = _skipped(order_id, "another run is working on it")
        except UpkeepError as error:
            result = OrderResult(order_id=order_id, result="error", reason=str(error))
            if not dry_run:
                with backend.database.transaction() as tx:
                    record(tx, backend.actor, "restart_failed", table=TABLE, keys=[order_id])
        changed += result.result in ("restarted", "movedToDlq")
        results.append(result)
    return results


def has_work(backend: Backend, seconds: float) -> bool:
    """Whether a run would do something. If that takes too long to tell, let a run find out."""
    deadline = time.monotonic() + seconds
    try:
        return any(
            problem
            or time.monotonic() > deadline
            or not isinstance(steps.next_step(backend, order_id, listed), steps.Skip)
            for order_id, listed, problem in _candidates(backend)
        )
    except UpkeepError:
        return True  # the run fails with the reason, and that alerts


def _candidates(backend: Backend) -> Iterator[tuple[str, Failure | None, str | None]]:
    """Each order worth a look: its id, its line in the list, and what is wrong with that line."""
    settings = backend.settings.orders
    backend.settings.require_enabled(JOB)
    page = list_eligible(backend.service, settings.max_retries, settings.failure_statuses)
    listed = {failure.order_id: failure for failure in page.failures}
    with backend.database.transaction(read_only=True) as tx:
        unlisted = tx.column(
            SQL.unfinished_orders,
            watch_workflows=bool(backend.workflows and backend.workflows.reports_states),
            watch_entries=bool(backend.settings.order_service_url),
        )
    for order_id in dict.fromkeys([*listed, *unlisted]):
        yield order_id, listed.get(order_id), None
    for order_id in page.unreadable:
        yield order_id, None, "its line in the list of eligible orders cannot be read"
    if (hidden := page.total - len(listed) - len(page.unreadable)) > 0:
        yield "(unlisted)", None, f"the service will not list {counted(hidden, 'failed order')}"


def _handle(backend: Backend, order_id: str, listed: Failure | None, dry_run: bool) -> OrderResult:
    step = steps.next_step(backend, order_id, listed)
    if isinstance(step, steps.Skip):
        return _skipped(order_id, step.reason)
    if dry_run:
        return _foreseen(backend, order_id, step)
    with backend.lease(order_id) as lease:
        return _act(backend, lease, order_id, steps.next_step(backend, order_id, listed))


def _foreseen(backend: Backend, order_id: str, step: steps.Step) -> OrderResult:
    match step:
        case steps.Restart() | steps.Resume():
            backend.require_workflows()
            return OrderResult(order_id=order_id, result="restarted")
        case steps.DeadLetter() | steps.FinishMove():
            return OrderResult(order_id=order_id, result="movedToDlq")
    return _skipped(order_id, "only its dead letter or attempt is to be closed")


def _act(backend: Backend, lease: Lease, order_id: str, step: steps.Step) -> OrderResult:
    match step:
        case steps.Skip(reason):
            return _skipped(order_id, reason)
        case steps.Restart(failure, first_count):
            backend.require_workflows()
            with lease.transaction() as tx:
                attempt = plan(tx, failure, first_count)
            return _restart(backend, lease, attempt, resumed=False)
        case steps.Resume(attempt):
            return _restart(backend, lease, attempt, resumed=True)
        case steps.DeadLetter(failure):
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
            return _skipped(order_id, f"its {decision.resolution} was finished", tidied_up=True)
        case steps.Close():
            with lease.transaction() as tx:
                tx.run(SQL.end_attempts, order_id=order_id)
                close_recovered(tx, backend.actor, "order", TABLE, [order_id])
            return _skipped(order_id, "it has ended", tidied_up=True)


def _restart(backend: Backend, lease: Lease, attempt: Attempt, *, resumed: bool) -> OrderResult:
    try:
        if not carry_out(backend, lease, attempt, resumed=resumed):
            return _skipped(attempt.order_id, "it has ended", tidied_up=True)
    except ResetRefusedError:
        # Otherwise each run would count another retry for an order that cannot have one.
        refused = attempt.failure.model_copy(update={"failure_status": "reset_refused"})
        with lease.transaction() as tx:
            dead_letter(tx, backend.settings, backend.actor, refused, service_knows=True)
        raise
    workflow = attempt.workflow_id
    return OrderResult(order_id=attempt.order_id, result="restarted", new_workflow_id=workflow)


def _move(backend: Backend, lease: Lease, entry: Entry) -> OrderResult:
    """Services answer a repeated move with an error, so the second error ends the matter."""
    moves_left = entry.details["moves_left"] - 1
    with lease.transaction() as tx:
        tx.run(SQL.set_moves_left, id=entry.id, moves_left=max(moves_left, 1))
    note = None
    try:
        backend.service.move_to_dlq(Failure.model_validate(entry.details["failure"]))
    except (ServiceError, ConflictError) as error:
        if moves_left:
            raise
        note = f"{error} to the repeated move; it most likely has the order in its queue already"
    with lease.transaction() as tx:
        tx.run(SQL.set_moves_left, id=entry.id, moves_left=0)
        if note:
            add_note(tx, entry, "move_unconfirmed", None, note)
    return OrderResult(order_id=entry.item_id, result="movedToDlq")


def _skipped(order_id: str, reason: str, *, tidied_up: bool = False) -> OrderResult:
    return OrderResult(order_id=order_id, result="skipped", reason=reason, tidied_up=tidied_up)
