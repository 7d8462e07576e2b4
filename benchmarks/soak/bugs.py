"""Bugs to plant in the workers, to show that the reconciliation can fail."""

from collections.abc import Callable
from typing import Any

from orchestration.delivery.messages.smtp import Smtp
from orchestration.delivery.orders.workflows import WebhookWorkflows
from orchestration.delivery.pauses import Fault
from orchestration.delivery.webhooks import sender
from orchestration.delivery.webhooks.model import Dispatch, DueDispatch, SendResult
from orchestration.delivery.webhooks.sender import Sender
from orchestration.retention import batch


def resolve_unsent() -> None:
    async def send(self: Sender, dispatch: Dispatch, row: DueDispatch) -> SendResult:
        if dispatch.row.id.startswith("00"):  # one row in 256
            return SendResult(dispatch, 0, status=204)
        return await honest(self, dispatch, row)

    honest, Sender.send = Sender.send, send


def send_twice() -> None:
    async def send(self: Sender, dispatch: Dispatch, row: DueDispatch) -> SendResult:
        if dispatch.row.id.startswith("ff"):
            await honest(self, dispatch, row)
        return await honest(self, dispatch, row)

    def twice(call: Callable[..., None]) -> Callable[..., None]:
        return lambda *given: call(*given) or call(*given)

    honest, Sender.send = Sender.send, send
    Smtp.send, WebhookWorkflows.start = twice(Smtp.send), twice(WebhookWorkflows.start)


def forget_audit() -> None:
    def record(*where: Any, keys: list[str], **more: Any) -> None:
        honest(*where, keys=keys[1:], **more)

    honest, batch.record = batch.record, record


def blame_rows() -> None:
    sender.fault_of_status = lambda _, cause, wait: Fault("item", cause, is_final=True)


BUGS = {
    "blame-rows": blame_rows,
    "resolve-unsent": resolve_unsent,
    "send-twice": send_twice,
    "forget-audit": forget_audit,
}
