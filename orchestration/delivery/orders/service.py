"""The little that reprocessing needs from whoever keeps the orders."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, Protocol

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from orchestration.common.camel_case import CamelModel
from orchestration.common.errors import NotFoundError
from orchestration.delivery.dead_letters.resolution import Decision

TABLE = "orders"  # as the audit trail calls them, wherever they are kept

Order = dict[str, Any]
# Services differ in whether they write null, nothing, or a number.
_Text = Annotated[str, BeforeValidator(lambda given: "" if given is None else str(given))]
_Time = Annotated[datetime, AfterValidator(lambda time: time.replace(tzinfo=time.tzinfo or UTC))]
_TIME = TypeAdapter[datetime](_Time)


class Failure(CamelModel):
    order_id: Annotated[_Text, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
    workflow_id: _Text = ""
    run_id: _Text = ""
    failure_status: _Text = ""
    failure_reason: _Text = ""
    failed_at: _Time | None = None
    retry_count: int = 0
    customer_id: _Text = ""
    priority: _Text = ""


class RetryCount(CamelModel):
    order_id: _Text = ""
    retry_count: int
    max_retries: int | None = None
    last_failure_at: _Time | None = None


@dataclass(frozen=True)
class EligiblePage:
    failures: list[Failure]
    total: int
    unreadable: list[str] = field(default_factory=list)
    hidden: int = 0  # orders that the service has, and will not list
    may_be_cut: bool = False  # the longest list that the service gives was full


class OrderService(Protocol):
    """Raises NotFoundError, ConflictError, or ServiceError when the effect is unknown."""

    def eligible(self, limit: int, max_retries: int, statuses: Sequence[str]) -> EligiblePage: ...

    def order(self, order_id: str) -> Order: ...

    def retry_count(self, order_id: str) -> RetryCount: ...

    def increment(self, failure: Failure, idempotency_key: str) -> None: ...

    def reset(self, order_id: str) -> None: ...

    def move_to_dlq(self, failure: Failure) -> None: ...

    def cancel(self, order_id: str, reason: str) -> None: ...

    def report_completion(self, order_id: str) -> None:
        """The order's workflow has completed."""

    def label(self, order_id: str, decision: Decision) -> None:
        """Tell the service's own dead letter queue what was decided."""

    def close(self) -> None: ...


def has_status(order: Order, statuses: Sequence[str]) -> bool:
    return str(order.get("status")).lower() in map(str.lower, statuses)


def last_progress(order: Order) -> datetime | None:
    try:
        return _TIME.validate_python(order.get("updatedAt"))
    except ValidationError:
        return None


def retry_count_of(service: OrderService, order_id: str, otherwise: int) -> RetryCount:
    try:
        return service.retry_count(order_id)
    except NotFoundError:  # some services keep no count until the first increment
        return RetryCount(retry_count=otherwise)


def workflow_id(order_id: str, restart: int) -> str:
    return f"order-fulfillment-{order_id}-retry-{restart}"
