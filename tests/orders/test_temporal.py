"""Against a real Temporal server and a real worker."""

import asyncio
import subprocess
import threading
from contextlib import contextmanager

import pytest
from temporalio import workflow
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.support.helpers import eventually, free_port
from tests.support.order_services import OwnLedger
from tests.support.processes import started
from tests.support.servers import Certificates, running_nginx

pytestmark = pytest.mark.slow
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


@contextmanager
def running_temporal(temporal):
    """Now and then Temporal does not come up, so it gets three tries."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for _ in range(3):
        port = free_port()
        start = f"server start-dev --headless --ip=127.0.0.1 --port={port}".split()
        ask = f"operator namespace describe -n default --address 127.0.0.1:{port}".split()
        with started(temporal, *start, **quiet):
            try:
                eventually(lambda ask=ask: not subprocess.run([temporal, *ask], **quiet).returncode)
            except TimeoutError:
                continue
            yield f"127.0.0.1:{port}"
            return
    pytest.fail("Temporal did not start")


@pytest.fixture(scope="module")
def temporal_address(program):
    stop = threading.Event()

    async def work():
        client = await Client.connect(address)
        options = {
            "task_queue": "orchestrator-queue",
            "workflow_runner": UnsandboxedWorkflowRunner(),
        }
        async with Worker(client, workflows=[Fulfilment], **options):
            await asyncio.to_thread(stop.wait)

    with running_temporal(program("temporal")) as address:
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
    assert ledger.status("fine") == "completed"
    app.sql("UPDATE upkeep.orders SET status = 'processing'")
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


def test_an_unknown_namespace_pauses_orders_before_anything_is_counted(app, ledger):
    app.configure(orders={"namespace": "misspelt"})
    ledger.fail("A", "")
    assert "has no namespace misspelt" in app.reprocess()["A"].reason
    assert ledger.count("A") == 0
    assert ledger.status("A") == "failed"
    assert [alert.subject for alert in app.messages()] == ["ORDERS PAUSED"]


def test_a_workflow_that_temporal_has_removed_is_not_running(app, ledger):
    ledger.fail("slow and removed", "first")
    app.reprocess()
    app.sql("UPDATE upkeep.order_attempts SET number = 99")  # an id that Temporal does not know
    assert "has removed its workflow" in app.reprocess()["slow and removed"].reason
    assert [alert.subject for alert in app.messages()] == ["ORDER LEFT ALONE"]


def test_an_api_key_and_a_client_certificate(app, ledger, temporal_address, program, monkeypatch):
    """nginx demands both, in front of the real server."""
    client, port = Certificates().client, free_port()
    server = f"""
        listen 127.0.0.1:{port} ssl http2;
        ssl_certificate server.pem; ssl_certificate_key server.key;
        ssl_client_certificate ca.pem; ssl_verify_client on;
        if ($http_authorization != "Bearer CANARY") {{ return 401; }}
        location / {{ grpc_pass {temporal_address}; }}"""
    own = {f"temporal_{name}": path for name, path in client.items()}
    ledger.fail("fine by key", "first")
    with running_nginx(program("nginx"), port, server):
        for key, result in {"wrong": "error", "CANARY": "restarted"}.items():
            monkeypatch.setenv("KEY", key)
            orders = own | {"temporal_api_key": {"env": "KEY"}}
            app.configure(temporal_address=f"127.0.0.1:{port}", orders=orders)
            app.sql("UPDATE upkeep.failing_paths SET next_probe_at = now()")
            assert app.reprocess()["fine by key"].result == result
