"""Workflows on Temporal. Needs the extra `temporal`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from orchestration.errors import ServiceError
from orchestration.orders.service import Order
from orchestration.orders.workflows import WorkflowState
from orchestration.settings.delivery import OrderSettings

Result = TypeVar("Result")


class TemporalWorkflows:
    reports_states = True

    def __init__(self, address: str, settings: OrderSettings) -> None:
        self._address = address
        self._settings = settings
        self._loop = asyncio.new_event_loop()
        self._client: Client | None = None

    def start(self, workflow_id: str, order: Order) -> None:
        async def start(client: Client) -> None:
            with suppress(WorkflowAlreadyStartedError):
                await client.start_workflow(
                    self._settings.workflow_type,
                    order,
                    id=workflow_id,
                    task_queue=self._settings.task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )

        self._call(start)

    def state(self, workflow_id: str) -> WorkflowState:
        async def state(client: Client) -> WorkflowState:
            try:
                found = await client.get_workflow_handle(workflow_id).describe()
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    return WorkflowState("unknown")
                raise
            match found.status:
                case WorkflowExecutionStatus.COMPLETED:
                    return WorkflowState("completed")
                case (
                    None
                    | WorkflowExecutionStatus.RUNNING
                    | WorkflowExecutionStatus.CONTINUED_AS_NEW
                ):
                    return WorkflowState("running")
                case ending:
                    status = f"workflow_{ending.name.lower()}"
                    return WorkflowState("failed", found.run_id, status, found.close_time)

        return self._call(state) if workflow_id else WorkflowState("unknown")

    def close(self) -> None:
        self._loop.close()

    def _call(self, use: Callable[[Client], Awaitable[Result]]) -> Result:
        async def connected() -> Result:
            async with asyncio.timeout(self._settings.timeout.total_seconds()):
                self._client = self._client or await Client.connect(
                    self._address,
                    namespace=self._settings.namespace,
                    tls=self._settings.temporal_tls,
                )
                return await use(self._client)

        try:
            return self._loop.run_until_complete(connected())
        except RPCError as error:
            raise ServiceError(f"Temporal answered {error.status.name}") from None
        except (RuntimeError, TimeoutError):
            raise ServiceError("Temporal did not answer; check UPKEEP_TEMPORAL_ADDRESS") from None
