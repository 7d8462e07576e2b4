import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.helpers import free_port
from tests.support.order_services import OwnLedger
from tests.support.servers import AUTHORIZED, TOKEN, running_api


@pytest.mark.slow
def test_every_route_but_healthz_needs_the_token(api):
    paths = api.get("/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"{\w+}", "1", path)) for path in paths for method in paths[path]]
    routes += [
        ("get", path) for path in ("/docs", "/openapi.json", "/docs/static/favicon.png", "/nothing")
    ]
    for header in ("", "Bearer", "Bearer wrong", b"Bearer \xff", "Basic !", TOKEN):
        statuses = {
            path: api.request(m, path, headers={"Authorization": header}).status_code
            for m, path in routes
        }
        assert statuses == dict.fromkeys(statuses, 401) | {"/healthz": 200}


@pytest.mark.slow
def test_a_browser_gives_the_token_as_a_password_for_the_documentation_alone(api):
    statuses = [
        api.get(path, auth=("", TOKEN)).status_code
        for path in ("/docs", "/openapi.json", "/metrics")
    ]
    assert statuses == [200, 200, 401]


def test_it_refuses_to_start_without_a_token(app, upkeep):
    printed = upkeep("serve")
    assert printed.status == 2
    assert "UPKEEP_API_TOKEN" in printed.err


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_1_mb_is_refused(api, chunked):
    body = b" " * 1_000_001
    answer = api.put("/orders/A/cancel", content=iter([body]) if chunked else body)
    assert answer.status_code == 413
    assert answer.json()["error"] == "the body is over 1000000 bytes"


FAILURE = "/reprocessing/orders/A/failure"
REPORT = '{"workflowId": "w", "failureStatus": "s", "order": {"customerId": "c", "items": [%s]}}'


@pytest.mark.parametrize(
    ("method", "path", "body", "field"),
    [
        ("GET", "/reprocessing/eligible?limit=1001", None, "limit"),
        ("GET", "/dead-letter-queue?limit=1001", None, "limit"),
        ("GET", "/dead-letter-queue?olderThanHours=nan", None, "olderThanHours"),
        ("GET", "/orders/a%00", None, "order_id"),
        (
            "PATCH",
            "/dead-letter-queue/1/resolve",
            '{"resolution": "x", "resolvedBy": "y"}',
            "resolution",
        ),
        ("POST", FAILURE, '{"failureStatus": "s"}', "workflowId"),
        ("POST", FAILURE, '{"workflowId": "\\ud800", "failureStatus": "s"}', "workflowId"),
        ("POST", FAILURE, REPORT % "NaN", "order"),
        ("POST", FAILURE, REPORT % '"\\u0000"', "order"),
        ("POST", FAILURE, "{", "body"),
    ],
)
def test_bad_input_gets_a_422_that_names_the_field(api, method, path, body, field):
    answer = api.request(method, path, content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code == 422
    assert answer.json()["fields"] == [field]


def test_with_the_database_down_it_answers_503(app):
    app.connect_as(f"postgresql://someone@127.0.0.1:{free_port()}/gone")
    with running_api(app) as url:
        health, metrics = (
            httpx.get(f"{url}/healthz"),
            httpx.get(f"{url}/metrics", headers=AUTHORIZED),
        )
    assert health.status_code == metrics.status_code == 503
    assert "127.0" not in health.text


def test_with_dagster_down_the_trigger_answers_503(app):
    app.configure(dagster={"url": f"http://127.0.0.1:{free_port()}"})
    with running_api(app) as url:
        answer = httpx.post(f"{url}/webhook/mx-04-dispatch-doctor", headers=AUTHORIZED)
    assert answer.status_code == 503
    assert answer.json()["error"] == "Dagster did not answer (ConnectError)"


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(app, api):
    OwnLedger(app).fail("0", "first", retries=5)
    app.reprocess()
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{api.base_url}/openapi.json",
    ]
    command += ["-H", f"Authorization: Bearer {TOKEN}", "--seed=1", "--max-examples=15"]
    command += ["--checks=not_a_server_error,response_schema_conformance,status_code_conformance"]
    # The trigger rightly answers 503 without Dagster, and the stream rightly never ends.
    command += ["--exclude-tag=dispatches", "--exclude-tag=events", "--phases=coverage,fuzzing"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:]
