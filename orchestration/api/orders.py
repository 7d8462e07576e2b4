"""Upkeep's own order ledger, under the routes that an outside order service has."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import AwareDatetime, ConfigDict, Field, JsonValue, model_validator

from orchestration.api.dependencies import (
    MOST_PER_PAGE,
    CurrentUpkeep,
    Id,
    Once,
    Prose,
)
from orchestration.common.camel_case import CamelModel
from orchestration.delivery.orders.service import Failure, Order, RetryCount

router = APIRouter(tags=["orders"])


class FailureFields(CamelModel):
    workflow_id: Id
    failure_status: Id
    failure_reason: Prose = ""
    run_id: Prose = ""

    def of(self, order_id: str) -> Failure:
        return Failure.model_validate({"orderId": order_id, **self.model_dump(exclude={"order"})})


class ExhaustedFailure(FailureFields):
    retry_count: int = Field(ge=0, le=1_000_000)


class OrderFields(CamelModel):
    model_config = ConfigDict(extra="allow")

    customer_id: Id
    items: list[JsonValue] = Field(default_factory=list)
    priority: Id = "standard"
    promised_delivery_at: AwareDatetime | None = None
    is_multi_item: bool = False

    @model_validator(mode="before")
    @classmethod
    def _can_be_stored(cls, given: Any) -> Any:
        try:
            text = json.dumps(given, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, TypeError):
            raise ValueError("holds NaN, Infinity or text that is not Unicode") from None
        if b"\\u0000" in text.replace(b"\\\\", b""):
            raise ValueError("holds a NUL character")
        return given


class FailureReport(FailureFields):
    order: OrderFields | None = Field(None, description="Needed with an order's first failure.")


class Cancellation(CamelModel):
    reason: Prose


class Success(CamelModel):
    success: bool = True


class ResetOrder(Success):
    data: Order


class EligibleOrders(CamelModel):
    data: list[Failure]
    total: int


class RetryCountAnswer(CamelModel):
    data: RetryCount


@router.get("/reprocessing/eligible")
def list_eligible_orders(
    upkeep: CurrentUpkeep,
    limit: Annotated[int, Query(ge=1, le=MOST_PER_PAGE)] = 100,
    max_retries: Annotated[int | None, Query(alias="maxRetries", ge=0, le=1_000_000)] = None,
    status: Annotated[list[Id] | None, Query(description="Failure statuses to list.")] = None,
) -> EligibleOrders:
    """Failed orders with fewer than `maxRetries` retries, oldest failure first."""
    below = upkeep.settings.orders.max_retries if max_retries is None else max_retries
    page = upkeep.orders.eligible(limit, below, status or ())
    return EligibleOrders(data=page.failures, total=page.total)


@router.get("/reprocessing/orders/{order_id}/retry-count")
def read_retry_count(order_id: Id, upkeep: CurrentUpkeep) -> RetryCountAnswer:
    """How often an order was retried, and when it last failed."""
    return RetryCountAnswer(data=upkeep.orders.retry_count(order_id))


@router.post("/reprocessing/orders/{order_id}/retry-count", response_model=Success)
def count_retry(order_id: Id, failure: FailureFields, upkeep: CurrentUpkeep, once: Once) -> Any:
    """Add 1 to a failed order's retry count."""
    return once(lambda: upkeep.orders.count_retry(failure.of(order_id))) or Success()


@router.post("/reprocessing/orders/{order_id}/reset", response_model=ResetOrder)
def reset_order(order_id: Id, upkeep: CurrentUpkeep, once: Once) -> Any:
    """Put an order back into processing."""
    return once(lambda: ResetOrder(data=upkeep.orders.reset(order_id)))


@router.post("/reprocessing/orders/{order_id}/dlq", status_code=201, response_model=Success)
def move_to_dlq(order_id: Id, failure: ExhaustedFailure, upkeep: CurrentUpkeep, once: Once) -> Any:
    """Make a failed order a dead letter, with its event and its alert."""
    return once(lambda: upkeep.orders.dead_letter(failure.of(order_id))) or Success()


@router.post("/reprocessing/orders/{order_id}/failure", response_model=Success)
def report_failure(order_id: Id, report: FailureReport, upkeep: CurrentUpkeep, once: Once) -> Any:
    """How a workflow reports that it failed. A repeat of the same report changes nothing."""
    order = report.order.model_dump(mode="json") if report.order else None
    return once(lambda: upkeep.orders.report_failure(report.of(order_id), order)) or Success()


@router.post("/reprocessing/orders/{order_id}/completion", response_model=Success)
def report_completion(order_id: Id, upkeep: CurrentUpkeep, once: Once) -> Any:
    """How a restarted workflow reports that it succeeded."""
    return once(lambda: upkeep.orders.report_completion(order_id)) or Success()


@router.get("/orders/{order_id}")
def read_order(order_id: Id, upkeep: CurrentUpkeep) -> Order:
    """The order as it was reported, with its present status."""
    return upkeep.orders.get(order_id)


@router.put("/orders/{order_id}/cancel", response_model=Success)
def cancel_order(order_id: Id, why: Cancellation, upkeep: CurrentUpkeep, once: Once) -> Any:
    """Cancel a dead-lettered order. To tell the customer too, resolve its dead letter instead."""
    return once(lambda: upkeep.orders.cancel(order_id, why.reason)) or Success()
