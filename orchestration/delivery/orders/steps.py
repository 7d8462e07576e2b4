"""Decides what an order needs. Nothing here writes."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from orchestration.common import backoff
from orchestration.common.redaction import plain_code
from orchestration.delivery.dead_letters.entries import DeadLetter, open_entry_for
from orchestration.delivery.orders.attempts import RestartAttempt, last_attempt
from orchestration.delivery.orders.backend import Backend
from orchestration.delivery.orders.service import (
    Failure,
    Order,
    RetryCount,
    has_status,
    last_progress,
    retry_count_of,
)
from orchestration.settings.delivery import OrderSettings

_LONGEST_WAIT = timedelta(days=365)


@dataclass(frozen=True)
class Skip:
    reason: str


@dataclass(frozen=True)
class LeaveAlone:
    """Whether the order has failed cannot be told, and a person should know that."""

    reason: str


@dataclass(frozen=True)
class Restart:
    failure: Failure
    first_count: int


@dataclass(frozen=True)
class Resume:
    attempt: RestartAttempt


@dataclass(frozen=True)
class GiveUp:
    failure: Failure


@dataclass(frozen=True)
class FinishMove:
    entry: DeadLetter


@dataclass(frozen=True)
class FinishDecision:
    entry: DeadLetter


@dataclass(frozen=True)
class Complete:
    """The workflow that Upkeep started has completed."""


@dataclass(frozen=True)
class Close:
    """The order has ended, and Upkeep has an entry or an attempt left open."""


NextStep = (
    Skip | LeaveAlone | Restart | Resume | GiveUp | FinishMove | FinishDecision | Complete | Close
)


def next_step(backend: Backend, order_id: str, listed: Failure | None) -> NextStep:
    with backend.database.transaction(read_only=True) as tx:
        entry, last = open_entry_for(tx, "order", order_id), last_attempt(tx, order_id)
        now = tx.now()
    if entry and entry.pending_decision:
        return FinishDecision(entry)
    if last and last.is_unfinished and not entry:
        return Resume(last)
    # A 404 stays an error: a wrong URL or tenant must not close every entry.
    order, settings = backend.service.order(order_id), backend.settings.orders
    if has_status(order, settings.finished_statuses):
        return Close() if entry or (last and not last.order_ended_at) else Skip("it has ended")
    if entry:
        return FinishMove(entry) if entry.details["moves_left"] else Skip("it is a dead letter")
    count = retry_count_of(backend.service, order_id, listed.retry_count if listed else 0)
    failure = _after_restart(backend, listed, last, count) if last else _first(backend, listed)
    if not isinstance(failure, Failure):
        return failure
    return _objection(settings, order, failure, was_restarted=bool(last)) or _after_failure(
        settings, failure, count, last.first_count if last else 0, now
    )


def _first(backend: Backend, listed: Failure | None) -> Failure | NextStep:
    """An order that Upkeep never restarted, though someone else may have."""
    if listed is None:
        return Skip("it is not listed as failed")
    state = backend.workflow_state(listed.workflow_id)
    if state.phase == "running":
        return Skip("it is running")
    return listed.model_copy(update={"failed_at": listed.failed_at or state.closed_at})


def _after_restart(
    backend: Backend, listed: Failure | None, last: RestartAttempt, count: RetryCount
) -> Failure | NextStep:
    """The list keeps showing the old failure, so only a newer one counts."""
    state = backend.workflow_state(last.workflow_id)
    is_later = bool(
        count.last_failure_at
        and last.last_failure_at
        and count.last_failure_at > last.last_failure_at
    )
    if state.phase != "running" and listed and (is_later or listed.workflow_id == last.workflow_id):
        closed_at = state.closed_at if state.phase == "failed" else None
        times = filter(None, [listed.failed_at, count.last_failure_at, closed_at])
        return listed.model_copy(update={"failed_at": max(times, default=None)})
    if last.step != "started":
        return Skip("no new failure has been reported")
    match state.phase:
        case "failed":
            news = {
                "workflow_id": last.workflow_id,
                "run_id": state.run_id,
                "failure_status": state.status,
                "failure_reason": "Temporal reports that the workflow did not complete",
                "failed_at": state.closed_at,
            }
            return last.failure.model_copy(update=news)
        case "completed":
            return Complete()
        case "removed":
            return LeaveAlone("Temporal has removed its workflow, so how that ended is unknown")
    return Skip("it is running")


def _objection(
    settings: OrderSettings, order: Order, failure: Failure, *, was_restarted: bool
) -> NextStep | None:
    """A second workflow could ship an order twice, so a restart needs positive evidence."""
    if has_status(order, (*settings.restartable_statuses, failure.failure_status)):
        return None
    status = str(order.get("status"))
    if not has_status(order, settings.running_statuses):
        status = status if plain_code(status) == status else "(free text)"
        return LeaveAlone(
            f"its status {status} is unknown; add it to orders.running_statuses, "
            "finished_statuses or restartable_statuses"
        )
    progress = last_progress(order)
    if progress and failure.failed_at and progress != failure.failed_at:
        return None if failure.failed_at > progress else Skip("it has moved on since its failure")
    if was_restarted and not progress:  # that restart is the last progress that is known
        return None
    return LeaveAlone(
        f"it is {status}, and updatedAt and failedAt do not show that the failure is the newer"
    )


def _after_failure(
    settings: OrderSettings, failure: Failure, count: RetryCount, first_count: int, now: datetime
) -> NextStep:
    retries = count.retry_count - first_count
    failure = failure.model_copy(update={"retry_count": count.retry_count})
    if retries >= settings.max_retries:
        return GiveUp(failure)
    failed_at = max(filter(None, [failure.failed_at, count.last_failure_at]), default=None)
    if retries > 0 and failed_at:
        due_at = failed_at + backoff.exponential(settings.backoff_step, retries, _LONGEST_WAIT)
        if now < due_at:
            return Skip(f"it waits until {due_at:%Y-%m-%d %H:%M:%S %Z}")
    return Restart(failure, first_count)
