"""Against a real Temporal server and a real worker."""

import asyncio
import subprocess
import threading

import pytest
from temporalio import workflow
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.support.helpers import eventually, free_port
from tests.support.order_services import OwnLedger
from tests.support.processes import started

RUNS = []


@workflow.defn(name="OrderFulfillmentWorkflow")
class Fulfilment:
    @workflow.run
    async def run(self, order: dict) -> None:
        if not workflow.unsafe.is_replaying():
            RUNS.append((workflow.info().workflow_id, order))
        if order["orderId"].startswith("doomed"):
            raise ApplicationError("out of stock")
        if order["orderId"].startswith("slow"):
            await workflow.wait_condition(lambda: False)


@pytest.fixture(scope="module")
def temporal_address(program):
    temporal, port, stop = program("temporal"), free_port(), threading.Event()
    address = f"127.0.0.1:{port}"

    async def work():
        client = await Client.connect(address)
        options = {
            "task_queue": "orchestrator-queue",
            "workflow_runner": UnsandboxedWorkflowRunner(),
        }
        async with Worker(client, workflows=[Fulfilment], **options):
            await asyncio.to_thread(stop.wait)

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with started(
        temporal, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}", **quiet
    ):
        ready = [
            temporal,
            "operator",
            "namespace",
            "describe",
            "-n",
            "default",
            "--address",
            address,
        ]
        eventually(lambda: subprocess.run(ready, **quiet).returncode == 0, seconds=90)
        thread = threading.Thread(target=asyncio.run, args=[work()])
        thread.start()
        yield address
        stop.set()
        thread.join()


@pytest.fixture
def ledger(app, temporal_address):
    RUNS.clear()
    app.configure(temporal_address=temporal_address, orders={"backoff_step": "0s"})
    return OwnLedger(app)


def test_failures_that_only_temporal_knows_of_lead_to_the_queue(app, ledger):
    ledger.fail("doomed", "first")
    eventually(lambda: app.reprocess() and app.dead_letters(), seconds=90)
    assert [name for name, _ in RUNS] == [
        f"order-fulfillment-doomed-retry-{n}" for n in range(1, 6)
    ]
    assert RUNS[0][1] == {
        "orderId": "doomed",
        "customerId": "C1",
        "items": [],
        "status": "processing",
    }
    assert app.dead_letters()[0].cause == "workflow_failed"
    assert ledger.count("doomed") == 5


def test_a_start_that_was_not_recorded_runs_no_second_workflow(app, ledger):
    ledger.fail("fine", "first")
    app.reprocess()
    eventually(lambda: app.reprocess()["fine"].reason == "it has ended")
    app.sql("UPDATE upkeep.order_attempts SET step = 'reset'")
    assert app.reprocess()["fine"].result == "restarted"
    eventually(lambda: app.reprocess()["fine"].reason == "it has ended")
    assert len(RUNS) == 1
    assert app.reprocess() == {}


def test_a_running_workflow_outweighs_a_report_of_failure(app, ledger):
    ledger.fail("slow", "first")
    app.reprocess()
    ledger.fail("slow", "order-fulfillment-slow-retry-1")
    assert app.reprocess()["slow"].reason == "it is running"


def test_with_temporal_down_nothing_is_incremented(app):
    app.configure(temporal_address=f"127.0.0.1:{free_port()}", orders={"timeout": "2s"})
    OwnLedger(app).fail("A", "first")
    assert "Temporal did not answer" in app.reprocess()["A"].reason
    assert OwnLedger(app).count("A") == 0
