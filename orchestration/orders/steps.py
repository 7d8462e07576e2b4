"""Decides what an order needs. Nothing here writes."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from orchestration import backoff
from orchestration.dead_letters.entries import Entry, open_entry_for
from orchestration.errors import NotFoundError
from orchestration.orders.attempts import Attempt, last_attempt
from orchestration.orders.backend import Backend
from orchestration.orders.service import Failure, RetryCount, has_status

_LONGEST_WAIT = timedelta(days=365)


@dataclass(frozen=True)
class Skip:
    reason: str


@dataclass(frozen=True)
class Restart:
    failure: Failure
    first_count: int


@dataclass(frozen=True)
class Resume:
    attempt: Attempt


@dataclass(frozen=True)
class DeadLetter:
    failure: Failure


@dataclass(frozen=True)
class FinishMove:
    entry: Entry


@dataclass(frozen=True)
class FinishDecision:
    entry: Entry


@dataclass(frozen=True)
class Close:
    """The order has ended without Upkeep, which has an entry or an attempt left open."""


Step = Skip | Restart | Resume | DeadLetter | FinishMove | FinishDecision | Close


def next_step(backend: Backend, order_id: str, listed: Failure | None) -> Step:
    with backend.database.transaction(read_only=True) as tx:
        entry, last, now = (
            open_entry_for(tx, "order", order_id),
            last_attempt(tx, order_id),
            tx.now(),
        )
    if entry and entry.pending_decision:
        return FinishDecision(entry)
    if last and last.is_unfinished:
        return Resume(last)
    if _has_ended(backend, order_id):
        return Close() if entry or (last and last.step == "started") else Skip("it has ended")
    if entry:
        return FinishMove(entry) if entry.details["moves_left"] else Skip("it is a dead letter")
    return _step_after_failure(backend, order_id, listed, last, now)


def _has_ended(backend: Backend, order_id: str) -> bool:
    # A 404 stays an error: a wrong URL or tenant must not close every entry.
    return has_status(backend.service.order(order_id), backend.settings.orders.finished_statuses)


def _step_after_failure(
    backend: Backend, order_id: str, listed: Failure | None, last: Attempt | None, now: datetime
) -> Step:
    try:
        count = backend.service.retry_count(order_id)
    except NotFoundError:  # some services keep no count until the first increment
        count = RetryCount(retry_count=listed.retry_count if listed else 0)
    failure = _after_restart(backend, listed, last, count) if last else _first(backend, listed)
    if not isinstance(failure, Failure):
        return failure
    settings, first_count = backend.settings.orders, last.first_count if last else 0
    retries = count.retry_count - first_count
    failure = failure.model_copy(update={"retry_count": count.retry_count})
    if retries >= settings.max_retries:
        return DeadLetter(failure)
    failed_at = max(filter(None, [failure.failed_at, count.last_failure_at]), default=None)
    if retries > 0 and failed_at:
        due_at = failed_at + backoff.exponential(settings.backoff_step, retries, _LONGEST_WAIT)
        if now < due_at:
            return Skip(f"it waits until {due_at:%Y-%m-%d %H:%M:%S %Z}")
    return Restart(failure, first_count)


def _first(backend: Backend, listed: Failure | None) -> Failure | Step:
    """An order that Upkeep never restarted, though someone else may have."""
    if listed is None:
        return Skip("it is not listed as failed")
    phase = backend.workflow_state(listed.workflow_id).phase
    order, running = (
        backend.service.order(listed.order_id),
        backend.settings.orders.running_statuses,
    )
    if phase == "running" or (phase != "failed" and has_status(order, running)):
        return Skip("it is running")
    return listed


def _after_restart(
    backend: Backend, listed: Failure | None, last: Attempt, count: RetryCount
) -> Failure | Step:
    """The list keeps showing the old failure, so only a newer one counts."""
    state = backend.workflow_state(last.workflow_id)
    is_later = bool(
        count.last_failure_at
        and last.last_failure_at
        and count.last_failure_at > last.last_failure_at
    )
    if state.phase != "running" and listed and (is_later or listed.workflow_id == last.workflow_id):
        return listed
    if last.step != "started":
        return Skip("no new failure has been reported")
    if state.phase == "failed":
        news = {
            "workflow_id": last.workflow_id,
            "run_id": state.run_id,
            "failure_status": state.status,
            "failure_reason": "Temporal reports that the workflow did not complete",
            "failed_at": state.closed_at,
        }
        return last.failure.model_copy(update=news)
    return Close() if state.phase == "completed" else Skip("it is running")
