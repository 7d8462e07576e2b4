"""Bugs to plant in the workers, to show that the reconciliation can fail."""

from collections.abc import Callable
from typing import Any

from orchestration.dispatch.model import Dispatch, Result
from orchestration.dispatch.sender import Sender
from orchestration.notifications.smtp import Smtp
from orchestration.orders.workflows import WebhookWorkflows
from orchestration.retention import batch


def resolve_unsent() -> None:
    async def send(self: Sender, dispatch: Dispatch) -> Result:
        if dispatch.row.id.startswith("00"):  # one row in 256
            return Result(dispatch, 0, 204)
        return await honest(self, dispatch)

    honest, Sender.send = Sender.send, send


def send_twice() -> None:
    async def send(self: Sender, dispatch: Dispatch) -> Result:
        if dispatch.row.id.startswith("ff"):
            await honest(self, dispatch)
        return await honest(self, dispatch)

    def twice(call: Callable[..., None]) -> Callable[..., None]:
        return lambda *given: call(*given) or call(*given)

    honest, Sender.send = Sender.send, send
    Smtp.send, WebhookWorkflows.start = twice(Smtp.send), twice(WebhookWorkflows.start)


def forget_audit() -> None:
    def record(*where: Any, keys: list[str], **more: Any) -> None:
        honest(*where, keys=keys[1:], **more)

    honest, batch.record = batch.record, record


BUGS = {"resolve-unsent": resolve_unsent, "send-twice": send_twice, "forget-audit": forget_audit}
