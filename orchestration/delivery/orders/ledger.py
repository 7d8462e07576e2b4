"""Upkeep's own order ledger, for applications that have no order service."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from orchestration.audit import Actor, record
from orchestration.audit.actions import OrderStatus, names_of
from orchestration.common.errors import ConflictError, NotFoundError, UsageError
from orchestration.database import Database, Queries, Transaction
from orchestration.database.queries import compose
from orchestration.delivery.dead_letters.resolution import Decision, close_recovered
from orchestration.delivery.orders.dead import dead_letter
from orchestration.delivery.orders.service import TABLE, EligiblePage, Failure, Order, RetryCount
from orchestration.settings import Settings

SQL = Queries(__file__)

_ACTIONS = {each.removeprefix("order_"): each for each in names_of(OrderStatus)}
_TRANSITIONS = {
    "processing": ("failed", "completed"),
    "failed": ("retry_scheduled", "in_dlq"),
    "retry_scheduled": ("processing",),
    "in_dlq": ("processing", "cancelled"),
}


class _Listed(Failure):
    total: int = Field(exclude=True)


@dataclass(frozen=True)
class _StoredOrder:
    order_id: str
    status: str
    content: Order
    retry_count: int
    failed_at: datetime
    failed_runs: list[list[str]]  # workflow id and run id
    is_escalated: bool
    has_entry: bool


@dataclass(frozen=True)
class Ledger:
    database: Database
    settings: Settings
    actor: Actor

    def eligible(self, limit: int, max_retries: int, statuses: Sequence[str]) -> EligiblePage:
        with self.database.transaction() as tx:
            rows = tx.fetch(
                _Listed, SQL.eligible, limit=limit, below=max_retries, statuses=list(statuses)
            )
        return EligiblePage(list(rows), rows[0].total if rows else 0)

    def order(self, order_id: str) -> Order:
        with self.database.transaction() as tx:
            row = self._find(tx, order_id, lock=False)
        status = "escalated" if row.is_escalated else row.status
        return {**row.content, "orderId": order_id, "status": status}

    def retry_count(self, order_id: str) -> RetryCount:
        with self.database.transaction() as tx:
            row = self._find(tx, order_id, lock=False)
        return RetryCount(
            order_id=order_id,
            retry_count=row.retry_count,
            max_retries=self.settings.orders.max_retries,
            last_failure_at=row.failed_at,
        )

    def report_failure(self, failure: Failure, order: Order | None) -> None:
        with self.database.transaction() as tx:
            _require_storable(tx, failure.order_id, order)
            if tx.value(SQL.was_pruned, order_id=failure.order_id):
                raise ConflictError(f"order {failure.order_id} has ended, and cannot become failed")
            if order is not None:
                tx.run(SQL.add_order, order_id=failure.order_id, content=json.dumps(order))
            row = self._find(tx, failure.order_id)
            if not _is_known(failure, row):
                self._fail(tx, row, failure)

    def report_completion(self, order_id: str) -> None:
        self._end(order_id, "completed")

    def increment(self, failure: Failure, idempotency_key: str = "") -> None:
        """A repeat needs no key to be harmless: the order's state refuses it."""
        with self.database.transaction() as tx:
            self._move(tx, self._failed(tx, failure), "retry_scheduled")
            tx.run(SQL.count_retry, order_id=failure.order_id)

    def reset(self, order_id: str) -> None:
        with self.database.transaction() as tx:
            self._move(tx, self._find(tx, order_id), "processing")

    def move_to_dlq(self, failure: Failure) -> None:
        with self.database.transaction() as tx:
            row = self._failed(tx, failure)
            if row.status != "in_dlq":
                self._move(tx, row, "in_dlq")
                known = {"customer_id": str(row.content.get("customerId") or "")}
                failure = failure.model_copy(update=known)
                dead_letter(tx, self.settings, self.actor, failure, service_knows=True)

    def cancel(self, order_id: str, reason: str) -> None:
        self._end(order_id, "cancelled")

    def label(self, order_id: str, decision: Decision) -> None:
        """The ledger has no queue but Upkeep's."""

    def close(self) -> None:
        pass

    def _find(self, tx: Transaction, order_id: str, *, lock: bool = True) -> _StoredOrder:
        query = compose("{} FOR UPDATE", SQL.find_order) if lock else SQL.find_order
        if row := tx.fetch_first(_StoredOrder, query, order_id=order_id):
            return row
        raise NotFoundError(f"the ledger has no order {order_id}")

    def _failed(self, tx: Transaction, failure: Failure) -> _StoredOrder:
        """The order, after taking in a failure that only Temporal had noticed."""
        row = self._find(tx, failure.order_id)
        if row.status == "processing" and not _is_known(failure, row):
            self._fail(tx, row, failure)
            return self._find(tx, failure.order_id)
        return row

    def _fail(self, tx: Transaction, row: _StoredOrder, failure: Failure) -> None:
        _require_storable(tx, failure.workflow_id, failure.run_id)
        self._move(tx, row, "failed")
        tx.run(SQL.note_failure, **failure.model_dump(by_alias=False))

    def _end(self, order_id: str, status: str) -> None:
        with self.database.transaction() as tx:
            row = self._find(tx, order_id)
            if row.status != status:
                self._move(tx, row, status)
                tx.run(SQL.note_ended, order_id=order_id)

    def _move(self, tx: Transaction, row: _StoredOrder, status: str) -> None:
        # An order that was given up while its path was down keeps the status that it had.
        leaves_queue = row.has_entry and status in _TRANSITIONS["in_dlq"]
        if not leaves_queue and status not in _TRANSITIONS.get(row.status, ()):
            raise ConflictError(f"order {row.order_id} is {row.status}, and cannot become {status}")
        tx.run(SQL.set_status, order_id=row.order_id, status=status)
        record(tx, self.actor, _ACTIONS[status], table=TABLE, keys=[row.order_id])
        if leaves_queue:
            close_recovered(tx, self.actor, "order", TABLE, [row.order_id])


def _require_storable(tx: Transaction, *values: object) -> None:
    """An order and its ids go back to the workflow, so they are kept exactly or not at all."""
    if not tx.encoding.can_store(json.dumps(values, ensure_ascii=False)):
        raise UsageError(
            f"the order or one of its ids has a character that {tx.encoding.name}, "
            "the database's encoding, lacks; send it without"
        )


def _is_known(failure: Failure, row: _StoredOrder) -> bool:
    return any(
        workflow == failure.workflow_id and (run == failure.run_id or "" in (run, failure.run_id))
        for workflow, run in row.failed_runs
    )
