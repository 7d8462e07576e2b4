"""Goes through the failed orders. One order's error never stops the rest."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from orchestration.audit import Actor, record
from orchestration.common.errors import NotFoundError, ServiceError, UpkeepError
from orchestration.common.wording import counted
from orchestration.database import Database, Queries
from orchestration.database.leases import BusyError
from orchestration.delivery.orders import steps
from orchestration.delivery.orders.actions import OrderResult, handle, is_needed, skipped
from orchestration.delivery.orders.backend import Backend, open_backend
from orchestration.delivery.orders.listing import list_eligible
from orchestration.delivery.orders.pausing import OrderPause
from orchestration.delivery.orders.service import TABLE, Failure
from orchestration.delivery.pauses import Fault, fault_of
from orchestration.settings import Settings

SQL = Queries(__file__)
JOB = "reprocess_orders"


def reprocess(
    backend: Backend, *, limit: int | None = None, dry_run: bool = False
) -> list[OrderResult]:
    """`limit` caps the orders that are restarted or moved."""
    backend.settings.require_enabled(JOB)
    if dry_run:
        return _preview(backend, limit)
    pause = OrderPause(backend)
    if reason := pause.reason_to_wait:
        return [skipped("(all)", reason)]
    try:
        candidates, problems = _candidates(backend)
    except (ServiceError, NotFoundError) as error:
        fault = fault_of(error) if isinstance(error, ServiceError) else Fault("path", str(error))
        pause.note("(the list)", replace(fault, blame="path"))
        raise
    results, changes = [], 0
    for order_id in pause.in_order(list(candidates)):
        results.append(_try(backend, pause, order_id, candidates[order_id]))
        changes += results[-1].is_change
        if reason := pause.reason_to_wait:
            return [*results, skipped("(the rest)", reason)]
        if changes == limit:
            return results
    pause.finish()
    return results + problems


def has_work(database: Database, settings: Settings, actor: Actor, seconds: float) -> bool:
    """Whether a run would do something. If that takes too long to tell, let a run find out."""
    settings.require_enabled(JOB)
    deadline = time.monotonic() + seconds

    def look() -> bool:
        with open_backend(database, settings, actor) as backend:
            pause = OrderPause(backend)
            if pause.is_paused:
                return not pause.reason_to_wait
            candidates, problems = _candidates(backend)
            return bool(problems) or any(
                time.monotonic() > deadline
                or is_needed(backend, steps.next_step(backend, order_id, listed))
                for order_id, listed in candidates.items()
            )

    # In a thread, since the calls for one list or one order may by themselves take minutes.
    thread = ThreadPoolExecutor(1)
    try:
        return thread.submit(look).result(seconds)
    except (TimeoutError, UpkeepError):
        return True  # after an error the run fails with the reason, and that alerts
    finally:
        thread.shutdown(wait=False)


def _candidates(backend: Backend) -> tuple[dict[str, Failure | None], list[OrderResult]]:
    """Each order worth a look, with its line in the list; and what is wrong with that list."""
    settings = backend.settings.orders
    page = list_eligible(backend.service, settings.max_retries, settings.failure_statuses)
    candidates: dict[str, Failure | None] = {each.order_id: each for each in page.failures}
    with backend.database.transaction(read_only=True) as tx:
        unstorable = [key for key in candidates if not tx.encoding.can_store(key)]
        unlisted = tx.column(
            SQL.unfinished_orders,
            watch_workflows=bool(backend.workflows and backend.workflows.reports_states),
            watch_entries=bool(backend.settings.order_service_url),
        )
    candidates |= {order_id: candidates.get(order_id) for order_id in unlisted}
    unreadable = "its line in the list of eligible orders cannot be read"
    problems = [_error(order_id, unreadable) for order_id in page.unreadable]
    for order_id in unstorable:
        del candidates[order_id]
        problems.append(_error(order_id, "the database's encoding lacks a character of its id"))
    if page.hidden:
        hidden = counted(page.hidden, "failed order")
        problems.append(_error("(unlisted)", f"the service will not list {hidden}"))
    return candidates, problems


def _try(backend: Backend, pause: OrderPause, order_id: str, listed: Failure | None) -> OrderResult:
    try:
        result = handle(backend, order_id, listed, dry_run=False)
    except BusyError:
        return skipped(order_id, "another run is working on it")
    except UpkeepError as error:
        with backend.database.transaction() as tx:
            record(tx, backend.actor, "restart_failed", table=TABLE, keys=[order_id])
        if isinstance(error, ServiceError):
            pause.note(order_id, fault_of(error))
            if pause.is_giving_up and pause.give_up(order_id, listed):
                return OrderResult(order_id=order_id, result="movedToDlq", reason=str(error))
        return _error(order_id, str(error))
    if result.result == "restarted":  # only that uses the whole path
        pause.note(order_id, None)
    return result


def _preview(backend: Backend, limit: int | None) -> list[OrderResult]:
    (candidates, problems), results, changes = _candidates(backend), [], 0
    for order_id, listed in candidates.items():
        try:
            results.append(handle(backend, order_id, listed, dry_run=True))
        except UpkeepError as error:
            results.append(_error(order_id, str(error)))
        changes += results[-1].is_change
        if changes == limit:
            return results
    return results + problems


def _error(order_id: str, reason: str) -> OrderResult:
    return OrderResult(order_id=order_id, result="error", reason=reason)
