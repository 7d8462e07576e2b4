"""An outside order service, over HTTP."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from pydantic import SecretStr, ValidationError

from orchestration.common.errors import ConflictError, NotFoundError, ServiceError
from orchestration.common.http import Answer, Caller
from orchestration.common.redaction import clean
from orchestration.delivery.dead_letters.resolution import Decision
from orchestration.delivery.orders.service import EligiblePage, Failure, Order, RetryCount
from orchestration.settings.delivery import OrderSettings

_REPORTED = {"failure_status", "failure_reason", "workflow_id", "run_id"}


class OrderClient:
    def __init__(self, url: SecretStr, settings: OrderSettings) -> None:
        self._url = url.get_secret_value().rstrip("/")
        self._headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        self._caller = Caller(
            "The order service", settings.timeout, most_bytes=50_000_000, keep_alive=True
        )

    def eligible(self, limit: int, max_retries: int, statuses: Sequence[str]) -> EligiblePage:
        query = {"limit": limit, "maxRetries": max_retries, "status": list(statuses)}
        page = _object(self._call("GET", "/reprocessing/eligible", params=query))
        items, failures, unreadable = page.get("data") or [], [], []
        if "data" not in page or not isinstance(items, list):
            raise ServiceError("The order service's list of eligible orders has no `data`")
        for item in items:
            try:
                failures.append(Failure.model_validate(item))
            except ValidationError:
                unreadable.append(
                    clean(str(item.get("orderId"))) if isinstance(item, dict) else "?"
                )
        total = page.get("total")
        return EligiblePage(failures, total if isinstance(total, int) else len(items), unreadable)

    def order(self, order_id: str) -> Order:
        order = _object(self._call("GET", f"/orders/{_segment(order_id)}"))
        if "status" not in order:
            raise ServiceError("The order service sent an order without a status")
        return order

    def retry_count(self, order_id: str) -> RetryCount:
        answer = self._call("GET", _reprocessing(order_id, "retry-count"))
        try:
            return RetryCount.model_validate(_object(answer).get("data"))
        except ValidationError:
            raise ServiceError("The order service sent no readable retry count") from None

    def increment(self, failure: Failure, idempotency_key: str) -> None:
        path, body = (
            _reprocessing(failure.order_id, "retry-count"),
            failure.model_dump(include=_REPORTED),
        )
        self._call("POST", path, json=body, headers={"Idempotency-Key": idempotency_key})

    def reset(self, order_id: str) -> None:
        self._call("POST", _reprocessing(order_id, "reset"))

    def move_to_dlq(self, failure: Failure) -> None:
        body = failure.model_dump(include={*_REPORTED, "retry_count"})
        self._call("POST", _reprocessing(failure.order_id, "dlq"), json=body)

    def cancel(self, order_id: str, reason: str) -> None:
        self._call("PUT", f"/orders/{_segment(order_id)}/cancel", json={"reason": reason})

    def report_completion(self, order_id: str) -> None:
        """An outside service hears of it from the workflow itself."""

    def label(self, order_id: str, decision: Decision) -> None:
        body = {
            "resolution": decision.resolution,
            "notes": decision.notes,
            "resolvedBy": decision.by,
        }
        self._call("PATCH", f"/dead-letter-queue/{_segment(order_id)}/resolve", json=body)

    def close(self) -> None:
        self._caller.close()

    def _call(self, method: str, path: str, **request: Any) -> Answer:
        request["headers"] = self._headers | request.get("headers", {})
        answer = self._caller.call(method, self._url + path, **request)
        if answer.status == 404:
            raise NotFoundError(str(answer))
        if answer.status == 409:
            raise ConflictError(str(answer))
        return answer.require_ok()


def _segment(order_id: str) -> str:
    escaped = quote(order_id, safe="")
    return escaped if escaped.strip(".") else escaped.replace(".", "%2E")


def _reprocessing(order_id: str, action: str) -> str:
    return f"/reprocessing/orders/{_segment(order_id)}/{action}"


def _object(answer: Answer) -> dict[str, Any]:
    content = answer.json()
    if not isinstance(content, dict):
        raise ServiceError("The order service did not answer with a JSON object")
    return content
