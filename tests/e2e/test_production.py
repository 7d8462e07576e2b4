"""The files in deploy/, used as docs/production.md says."""

import json
import re
import ssl
from collections import Counter
from contextlib import suppress
from pathlib import Path

import dagster as dg
import httpx
import pytest
import trustme

from orchestration.local.postgres import is_free
from orchestration.privacy.recipients import CONFIRM_PATH
from tests.support.application import ago
from tests.support.console import Visitor, add_user
from tests.support.helpers import ROOT, eventually, free_port
from tests.support.receivers import running_receivers
from tests.support.servers import AUTHORIZED, TOKEN, running_api
from tests.support.stack import kill_with_children

pytestmark = pytest.mark.xdist_group("dagster")

DEPLOY = ROOT / "deploy"


@pytest.fixture
def home(app, instance, tmp_path, monkeypatch):
    (tmp_path / "dagster.yaml").write_text((ROOT / "dagster.yaml").read_text())
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    return tmp_path


def start_nginx(nginx, background, folder, ports):
    """Returns its address, and the trust for it. `ports` replace those of deploy/nginx.conf."""
    authority, port = trustme.CA(), free_port()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("tls.pem")
    replaced = {
        "/etc/upkeep": folder,
        "/var/log/nginx": folder,
        "443": f"127.0.0.1:{port}",
        **ports,
    }
    site = (DEPLOY / "nginx.conf").read_text()
    site = re.sub("|".join(replaced), lambda found: str(replaced[found[0]]), site)
    temporary = "".join(
        f"{kind}_temp_path {folder};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    Path("nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        f" http {{ access_log off; {temporary}\n{site} }}"
    )
    background(nginx, "-e", "stderr", "-c", folder / "nginx.conf")
    trust = ssl.create_default_context()
    authority.configure_trust(trust)
    return f"https://127.0.0.1:{port}", trust


LAUNCH = """mutation { launchRun(executionParams: {selector: {
    repositoryLocationName: "upkeep", repositoryName: "__repository__", jobName: "prune_history"
}}) { __typename } }"""
BACKFILL = """mutation ($backfillParams: LaunchBackfillParams!) {
    mine: launchPartitionBackfill(backfillParams: $backfillParams) { __typename }
}"""


def test_the_services_behind_one_login(app, home, background, program, serve):
    ui, read_only, api, receiver = free_port(), free_port(), free_port(), serve()
    app.configure(api_token=TOKEN, dagster={"url": f"http://127.0.0.1:{ui}"})
    key = app.add_dispatch(receiver.url)
    background(DEPLOY / "start", "webserver", "--port", ui)
    background(DEPLOY / "start", "readonly", "--port", read_only)
    background(DEPLOY / "start", "daemon")
    background(DEPLOY / "start", "api", "--port", api)
    ports = {"3000": ui, "3001": read_only, "8800": api}
    front, trust = start_nginx(program("nginx"), background, home, ports)
    add_user(app, "viewer", "viewer")
    add_user(app, "operator", "operator")
    eventually(lambda: not any(is_free(port) for port in ports.values()), 120)

    def launch(name, **headers):
        with Visitor(f"{front}/console", trust) as visitor:
            assert "secure" in visitor.sign_in(name).headers["Set-Cookie"].lower()
            assert visitor.get(f"{front}/runs").status_code == 200
            assert visitor.get("/dead-letters?q=a-search").status_code == 200
            answer = visitor.post(f"{front}/graphql", json={"query": LAUNCH}, headers=headers)
        return answer.json()["data"]["launchRun"]["__typename"]

    assert launch("viewer", **{"Upkeep-Dagster-Access": "launch"}) == "UnauthorizedError"
    assert launch("operator") == "LaunchRunSuccess"
    with Visitor(f"{front}/console", trust) as visitor:
        visitor.sign_in("operator")
        wanted = {
            "assetSelection": [{"path": ["upkeep", "pseudonymized_leads"]}],
            "partitionNames": ["2025-06-01"],
        }
        answer = visitor.post(
            f"{front}/graphql?op=Backfill",
            json={"query": BACKFILL, "variables": {"backfillParams": wanted}},
        )
        assert answer.json()["data"] == {"mine": {"__typename": "LaunchBackfillSuccess"}}
        assert visitor.post("/dagster", data={"query": LAUNCH}).status_code >= 400
    people = """SELECT job, details ->> 'authenticated_by' FROM upkeep.audit_records
                WHERE action = 'run' AND operator = 'operator'"""
    eventually(
        lambda: (
            dict(app.sql(people)) == {"prune_history": "password", "pseudonymize_leads": "password"}
        ),
        120,
    )
    [run] = app.dagster.get_runs(dg.RunsFilter(job_name="prune_history"))
    [backfill] = app.dagster.get_backfills()
    assert run.tags["operator"] == backfill.tags["operator"] == "operator (signed in)"
    with Visitor(front, trust) as stranger:
        assert stranger.get("/runs").headers["Location"] == "/console/sign-in?next=/runs"
        assert stranger.post("/graphql", json={"query": LAUNCH}).status_code == 303
        eventually(lambda: receiver.ids == [key], 90)
        confirmed = stranger.post(CONFIRM_PATH, headers={"Authorization": "Bearer upc_unknown"})
        assert confirmed.json()["error"] == "no erasure was sent with this token"
        trigger = "/api/jobs/retry_dispatches/runs"
        assert stranger.post(trigger).status_code == 401
        assert stranger.post(trigger, headers=AUTHORIZED).status_code == 202
    log = (home / "upkeep.log").read_text()
    assert "/console/dead-letters" in log
    assert "a-search" not in log
    assert not (home / ".upkeep/postgres").exists()


def test_prometheus_scrapes_fires_its_rules_and_answers_each_query_of_the_dashboard(
    app, background, program, serve, upkeep
):
    app.add_dispatch(serve().url)
    assert upkeep("run", "retry_dispatches").status == 0
    app.add_dispatch(None, next_retry_at=ago(hours=2))
    app.check()
    address = f"127.0.0.1:{free_port()}"

    def ask(path, **parameters):
        with suppress(httpx.TransportError, ValueError):  # it is still starting
            return httpx.get(f"http://{address}/api/v1/{path}", params=parameters).json()["data"]

    def firing():
        answer = ask("alerts")
        return answer and {
            each["labels"]["alertname"] for each in answer["alerts"] if each["state"] == "firing"
        }

    with running_api(app) as api:
        config = (DEPLOY / "prometheus.yml").read_text().replace("30s", "1s")
        config = config.replace("127.0.0.1:8800", api.removeprefix("http://"))
        Path("prometheus.yml").write_text(config + "global: {evaluation_interval: 1s}")
        Path("alerts.yml").symlink_to(DEPLOY / "alerts.yml")
        Path("upkeep-token").write_text(f"{TOKEN}\n")
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        background(program("prometheus"), *options, f"--web.listen-address={address}")
        eventually(lambda: firing() == {"UpkeepCheckIsRed", "UpkeepDispatchesAreOverdue"}, 60)
        for panel in json.loads((DEPLOY / "grafana.json").read_text())["panels"]:
            query = panel["targets"][0]["expr"].replace("$__rate_interval", "1m")
            eventually(lambda query=query: ask("query", query=query)["result"])
        app.sql("UPDATE dispatch_errors SET resolved_at = now()")
        app.check()
        eventually(lambda: firing() == set(), 60)


def test_two_celery_workers_share_a_backlog_and_one_takes_over_when_the_other_is_killed(
    app, home, background, program, monkeypatch
):
    port = free_port()
    monkeypatch.setenv("CELERY_BROKER_URL", f"redis://127.0.0.1:{port}/0")
    with (home / "dagster.yaml").open("a") as file:
        file.write((DEPLOY / "celery.yaml").read_text())
    app.configure(dispatch={"max_sweeps": 2, "rows_per_sweep": 1000, "lease": "10s"})
    background(program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "")
    workers = [background(DEPLOY / "start", "worker", "--concurrency=1") for _ in range(2)]
    with running_receivers(4) as receivers:
        keys = [key for url in receivers.urls for key in app.add_dispatches(url, 3000)]
        app.sql("UPDATE dispatch_errors SET created_at = created_at - interval '1 day'")
        for number in range(4):
            receivers.behave(number, delay=0.5)
        background(DEPLOY / "start", "daemon")
        shares = "SELECT count(*) FROM upkeep.receiver_leases GROUP BY sweep_id"
        eventually(lambda: app.column(shares) == [2, 2], 120)
        eventually(
            lambda: app.value("SELECT count(DISTINCT run_id) FROM upkeep.dispatch_attempts") == 2
        )
        kill_with_children(workers[0].pid)
        for number in range(4):
            receivers.behave(number)
        eventually(lambda: not app.count("dispatch_errors WHERE resolved_at IS NULL"), 180)
        requests = receivers.ask("ledger")["requests"]
    assert set(requests) == set(keys)
    assert Counter(app.audited("delivered")) == Counter(keys)
    assert max(requests.values()) == 2
