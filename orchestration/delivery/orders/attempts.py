"""One restart of one order, in steps that are each safe to repeat after a crash."""

import hashlib
from datetime import datetime

from pydantic import BaseModel

from orchestration.audit import record
from orchestration.common.errors import ConflictError, NotFoundError, StatusError
from orchestration.database import Queries, Transaction
from orchestration.database.leases import Lease
from orchestration.delivery.orders.backend import Backend
from orchestration.delivery.orders.dead import cleaned
from orchestration.delivery.orders.service import (
    TABLE,
    Failure,
    has_status,
    retry_count_of,
    workflow_id,
)

SQL = Queries(__file__)


class ResetRefusedError(ConflictError):
    def __init__(self, order_id: str) -> None:
        super().__init__(
            f"the order service will not reset order {order_id} (409); "
            "it may have to be released from the service's own dead letter queue first"
        )


class RestartAttempt(BaseModel):
    number: int
    step: str
    failure: Failure  # with the retry count from before this attempt
    first_count: int
    dead_letter_id: int | None
    last_failure_at: datetime | None
    refused_increments: int
    order_ended_at: datetime | None

    @property
    def order_id(self) -> str:
        return self.failure.order_id

    @property
    def workflow_id(self) -> str:
        return workflow_id(self.order_id, self.number)

    @property
    def idempotency_key(self) -> str:
        """Only letters, digits and -, whatever the order's id."""
        digest = hashlib.sha256(self.workflow_id.encode()).hexdigest()[:32]
        return f"upkeep-{digest}-{self.refused_increments}"

    @property
    def is_unfinished(self) -> bool:
        return self.step in ("planned", "counted", "reset")


def last_attempt(tx: Transaction, order_id: str) -> RestartAttempt | None:
    return tx.fetch_first(RestartAttempt, SQL.last_attempt, order_id=order_id)


def plan(
    tx: Transaction, failure: Failure, first_count: int, dead_letter_id: int | None = None
) -> RestartAttempt:
    tx.run(SQL.end_attempts, order_id=failure.order_id)
    return tx.fetch_one(
        RestartAttempt,
        SQL.plan_attempt,
        order_id=failure.order_id,
        count=failure.retry_count,
        # A manual retry is not counted: its reset may be refused, and must then leave no trace.
        step="counted" if dead_letter_id else "planned",
        failure=cleaned(failure).model_dump_json(),
        first_count=first_count,
        dead_letter_id=dead_letter_id,
    )


def carry_out(backend: Backend, lease: Lease, attempt: RestartAttempt, *, resumed: bool) -> bool:
    """Take the attempt to its end. False if the order no longer needs it."""
    service, workflows = backend.service, backend.require_workflows()
    workflows.require_ready()
    order_id, settings = attempt.order_id, backend.settings.orders
    try:
        is_wanted = not has_status(service.order(order_id), settings.finished_statuses)
    except NotFoundError:
        is_wanted = False
    if not is_wanted:
        _advance(lease, attempt, "abandoned")
        return False
    may_be_reset = resumed and attempt.step == "counted"
    if attempt.step == "planned":
        _increment(backend, lease, attempt)
        _advance(lease, attempt, "counted")
    if attempt.step == "counted":
        try:
            service.reset(order_id)
        except ConflictError:
            if not (
                may_be_reset and has_status(service.order(order_id), settings.running_statuses)
            ):
                _advance(lease, attempt, "abandoned")
                raise ResetRefusedError(order_id) from None
        attempt.last_failure_at = retry_count_of(service, order_id, 0).last_failure_at
        _advance(lease, attempt, "reset")
    workflows.start(attempt.workflow_id, service.order(order_id) | settings.workflow_fields)
    with lease.transaction() as tx:
        _advance(lease, attempt, "started")
        record(
            tx,
            backend.actor,
            "restarted",
            table=TABLE,
            keys=[order_id],
            settings=settings.in_force,
            details={"workflow": attempt.workflow_id},
        )
    return True


def _increment(backend: Backend, lease: Lease, attempt: RestartAttempt) -> None:
    before = attempt.failure.retry_count
    if retry_count_of(backend.service, attempt.order_id, before).retry_count > before:
        return
    try:
        backend.service.increment(attempt.failure, attempt.idempotency_key)
    except StatusError:
        # The service may keep this answer under the key. After no answer at all, the key stays.
        with lease.transaction() as tx:
            tx.run(SQL.note_refused_increment, order_id=attempt.order_id, number=attempt.number)
        raise


def _advance(lease: Lease, attempt: RestartAttempt, step: str) -> None:
    with lease.transaction() as tx:
        tx.run(
            SQL.advance_attempt,
            order_id=attempt.order_id,
            number=attempt.number,
            step=step,
            last_failure_at=attempt.last_failure_at,
        )
    attempt.step = step
