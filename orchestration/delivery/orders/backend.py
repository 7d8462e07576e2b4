"""Chooses the order service and the workflow starter that the settings name."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass

from orchestration.audit import Actor
from orchestration.common.errors import ConflictError, UsageError
from orchestration.database import Database
from orchestration.database.leases import Lease, leased
from orchestration.delivery.orders.client import OrderClient
from orchestration.delivery.orders.ledger import Ledger
from orchestration.delivery.orders.service import OrderService
from orchestration.delivery.orders.workflows import WebhookWorkflows, Workflows, WorkflowState
from orchestration.settings import Settings


@dataclass(frozen=True)
class Backend:
    database: Database
    settings: Settings
    actor: Actor
    service: OrderService
    workflows: Workflows | None

    def lease(self, order_id: str) -> AbstractContextManager[Lease]:
        # No step between two renewals makes more than five calls.
        return leased(self.database, f"order {order_id}", 6 * self.settings.orders.timeout)

    def require_workflows(self) -> Workflows:
        if self.workflows is None:
            raise ConflictError(
                "there is no way to start a workflow; "
                "set UPKEEP_TEMPORAL_ADDRESS or UPKEEP_ORDER_RESTART_URL"
            )
        return self.workflows

    def workflow_state(self, workflow_id: str) -> WorkflowState:
        return self.workflows.state(workflow_id) if self.workflows else WorkflowState("unknown")


@contextmanager
def open_backend(database: Database, settings: Settings, actor: Actor) -> Iterator[Backend]:
    service: OrderService = Ledger(database, settings, actor)
    if settings.order_service_url:
        service = OrderClient(settings.order_service_url, settings.orders)
    with ExitStack() as stack:
        stack.enter_context(closing(service))
        if workflows := _workflows(settings):
            stack.enter_context(closing(workflows))
        yield Backend(database, settings, actor, service, workflows)


def _workflows(settings: Settings) -> Workflows | None:
    if settings.temporal_address:
        try:
            from orchestration.delivery.orders.temporal import TemporalWorkflows
        except ImportError:
            raise UsageError("UPKEEP_TEMPORAL_ADDRESS needs Upkeep's extra `temporal`") from None
        return TemporalWorkflows(settings.temporal_address, settings.orders)
    if settings.order_restart_url:
        return WebhookWorkflows(settings, settings.order_restart_url)
    return None
