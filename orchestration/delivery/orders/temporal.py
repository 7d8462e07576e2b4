"""Workflows on Temporal. Needs the extra `temporal`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from typing import TypeVar

from anyio.from_thread import start_blocking_portal
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from orchestration.delivery.orders.service import Order
from orchestration.delivery.orders.workflows import WorkflowState
from orchestration.delivery.pauses import Fault, FaultError
from orchestration.settings.delivery import OrderSettings

Result = TypeVar("Result")

_ABOUT_THE_LOGIN = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
_ABOUT_THE_SERVER = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.RESOURCE_EXHAUSTED)


class TemporalWorkflows:
    reports_states = True

    def __init__(self, address: str, settings: OrderSettings) -> None:
        self._address = address
        self._settings = settings
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._client: Client | None = None

    def require_ready(self) -> None:
        self._call(lambda _: asyncio.sleep(0))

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
                    return WorkflowState("removed")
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
        self._stack.close()

    def _call(self, use: Callable[[Client], Awaitable[Result]]) -> Result:
        async def connected() -> Result:
            async with asyncio.timeout(self._settings.timeout.total_seconds()):
                self._client = self._client or await self._connect()
                return await use(self._client)

        try:
            return self._portal.call(connected)
        except RPCError as error:
            cause = f"Temporal answered {error.status.name}"
            if error.status in _ABOUT_THE_LOGIN:
                cause += "; check orders.temporal_api_key"
            is_general = error.status in (*_ABOUT_THE_LOGIN, *_ABOUT_THE_SERVER)
        except (RuntimeError, TimeoutError):
            cause = "Temporal did not answer; check UPKEEP_TEMPORAL_ADDRESS and its credentials"
            is_general = False
        raise FaultError(Fault("path" if is_general or not self._client else "unclear", cause))

    async def _connect(self) -> Client:
        namespace, key = self._settings.namespace, self._settings.temporal_api_key
        client = await Client.connect(
            self._address,
            namespace=namespace,
            api_key=key.get_secret_value() if key else None,
            tls=_tls(self._settings),
        )
        # An unknown namespace would otherwise pass for an unknown workflow.
        try:
            request = DescribeNamespaceRequest(namespace=namespace)
            await client.workflow_service.describe_namespace(request)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            cause = f"Temporal has no namespace {namespace}; check orders.namespace"
            raise FaultError(Fault("path", cause)) from None
        return client


def _tls(settings: OrderSettings) -> TLSConfig | bool:
    """An API key is never sent without it."""
    certificate, key = settings.temporal_client_certificate, settings.temporal_client_key
    ca, certificate_pem, key_pem = (
        path.read_bytes() if path else None
        for path in (settings.temporal_ca, certificate, key or certificate)
    )
    if ca or certificate_pem:
        return TLSConfig(
            server_root_ca_cert=ca, client_cert=certificate_pem, client_private_key=key_pem
        )
    return settings.temporal_tls or bool(settings.temporal_api_key)
