import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg
import pytest

from orchestration.console.serving import serve as serve_console
from orchestration.health.metrics import render_metrics
from orchestration.local.postgres import is_free
from orchestration.presets import all_rules
from tests.support.application import ago
from tests.support.console import Visitor
from tests.support.helpers import ROOT, eventually, free_port
from tests.support.servers import TOKEN


@pytest.mark.slow
def test_the_least_rights_are_enough_for_every_duty_and_for_nothing_else(app, upkeep, serve):
    app.sql("DROP SCHEMA upkeep CASCADE")
    with app.connect() as connection:  # as on a managed PostgreSQL
        connection.execute(f"SET ROLE {app.hand_to_an_owner()}")
        connection.execute(
            (ROOT / "deploy/roles.sql").read_text() + "ALTER ROLE upkeep PASSWORD 'x'"
        )
    url = re.sub(r"//.*@", "//upkeep:x@", app.url)
    app.connect_as(url)
    app.configure(outbox={"mail": "table"}, manager_email="m@example.com")
    assert upkeep("migrate").status == upkeep("doctor").status == 0
    app.add_old_lead(protection_expired=False, progress_deadline=ago(days=99))
    app.add("import_jobs", status="COMPLETED", ttl_expires_at=ago(days=1))
    app.add("import_jobs", status="ARCHIVED", archived_at=ago(days=99))
    app.add_dispatch(serve().url)
    app.add_dispatch(serve(410).url)

    assert [app.run(job).done for job in all_rules(app.settings)] == [1] * 5
    assert app.sweep() == {"delivered": 1, "failed": 1, "dead_lettered": 1}
    assert app.resolve("manual_retry", "DL-1")[0].error is None
    assert app.deliver().counts["mail", "sent"] == 1
    assert upkeep("erase", "x@example.org", "--yes").status == 0
    assert [found.error for found in app.check().values() if found.error] == []
    for statement in (
        "DELETE FROM leads",
        "UPDATE leads SET progress_deadline = NULL",
        "DELETE FROM public.events",
    ):
        with (
            psycopg.connect(url) as connection,
            pytest.raises(psycopg.errors.InsufficientPrivilege),
        ):
            connection.execute(statement)


def test_the_alert_rules_are_valid_and_use_metrics_that_exist(app, program):
    rules = ROOT / "deploy/alerts.yml"
    subprocess.run([program("promtool"), "check", "rules", rules], check=True)
    with app.database() as database, database.transaction() as tx:
        offered = set(re.findall(r"upkeep_\w+", render_metrics(tx, app.settings).decode()))
    assert set(re.findall(r"upkeep_\w+", rules.read_text())) <= offered


def test_each_way_to_start_serves_the_ports_that_nginx_uses():
    def text(name):
        return (ROOT / "deploy" / name).read_text()

    ports = set(re.findall(r"127.0.0.1:(\d+)", text("nginx.conf")))
    assert set(re.findall(r"- 127.0.0.1:(\d+):", text("compose.yaml"))) == ports
    for name in ("Dockerfile", "upkeep.service"):
        assert re.findall(r"--read-only-port\W+(\d+)", text(name)) == [*ports - {"3000", "8800"}]


@pytest.mark.slow
def test_under_docker_each_visitor_has_a_sign_in_limit_of_their_own(
    app, monkeypatch, cheap_hashing
):
    compose = (ROOT / "deploy/compose.yaml").read_text()
    monkeypatch.setenv(*re.findall(r'(FORWARDED_ALLOW_IPS): "(.*)"', compose)[0])
    app.configure(api_token=TOKEN)
    port, stop = free_port(), threading.Event()
    as_gateway = httpx.HTTPTransport(local_address="127.0.0.2")
    with (
        ThreadPoolExecutor(1) as thread,
        Visitor(f"http://127.0.0.1:{port}/console", transport=as_gateway) as visitor,
    ):
        thread.submit(serve_console, "127.0.0.1", port, stop)
        try:
            eventually(lambda: not is_free(port))
            visitor.headers["X-Forwarded-For"] = "192.0.2.7"
            assert visitor.sign_in("nobody").status_code == 403
        finally:
            stop.set()
    assert app.column("SELECT address FROM upkeep.sign_in_attempts") == ["192.0.2.7"]
