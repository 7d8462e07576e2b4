"""Starts a fulfilment workflow, by webhook or on Temporal."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from pydantic import SecretStr

from orchestration.common.http import Caller
from orchestration.delivery.orders.service import Order
from orchestration.delivery.signing import Signer
from orchestration.settings import Settings


@dataclass(frozen=True)
class WorkflowState:
    phase: Literal["running", "completed", "failed", "removed", "unknown"]
    run_id: str = ""
    status: str = ""
    closed_at: datetime | None = None


class Workflows(Protocol):
    reports_states: bool

    def require_ready(self) -> None:
        """Fail now, if that can be known, and not after an order has been counted and reset."""

    def start(self, workflow_id: str, order: Order) -> None:
        """Starting the same id twice must run one workflow."""

    def state(self, workflow_id: str) -> WorkflowState: ...

    def close(self) -> None: ...


class WebhookWorkflows:
    reports_states = False

    def __init__(self, settings: Settings, url: SecretStr) -> None:
        self._url = url.get_secret_value()
        self._signer = Signer(settings.signing_secrets)
        self._caller = Caller("The restart webhook", settings.orders.timeout)

    def require_ready(self) -> None:
        """A webhook cannot be asked without starting a workflow."""

    def start(self, workflow_id: str, order: Order) -> None:
        body = json.dumps({"workflowId": workflow_id, "order": order}).encode()
        headers = self._signer.headers(workflow_id, body)
        answer = self._caller.call("POST", self._url, content=body, headers=headers)
        if answer.status != 409:  # the receiver has seen this id
            answer.require_ok()

    def state(self, workflow_id: str) -> WorkflowState:
        return WorkflowState("unknown")

    def close(self) -> None:
        self._caller.close()
