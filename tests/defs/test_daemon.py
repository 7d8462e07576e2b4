import json
import subprocess
import sys
import time

import pytest
from dagster._daemon.types import DaemonHeartbeat

from tests.support.helpers import free_port


def beat(instance, seconds_ago):
    for kind in ("SENSOR", "SCHEDULER"):
        instance.add_daemon_heartbeat(DaemonHeartbeat(time.time() - seconds_ago, kind, None, []))


@pytest.mark.slow
def test_status_and_doctor_notice_a_silent_daemon(app, instance, upkeep):
    def level():
        return next(n["level"] for n in upkeep("doctor", "--json").json if n["area"] == "daemon")

    assert "daemon:   down (it has never run)" in upkeep("status").out
    beat(instance, seconds_ago=40)
    assert upkeep("status", "--json").json["daemon"]["state"] == "running"
    assert level() == "ok"
    beat(instance, seconds_ago=200)
    assert "daemon:   down (silent since" in upkeep("status").out
    assert level() == "warning"


def test_status_works_with_dagsters_database_gone(app, upkeep, monkeypatch):
    monkeypatch.setenv("DAGSTER_POSTGRES_URL", f"postgresql://127.0.0.1:{free_port()}/gone")
    assert upkeep("status", "--json").json["daemon"]["state"] == "unknown"


@pytest.mark.slow
def test_status_neither_imports_dagster_nor_starts_a_server(app):
    command = [sys.executable, "-X", "importtime", "-m", "orchestration", "status", "--json"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(ran.stdout)["daemon"]["state"] == "down"
    assert " psycopg\n" in ran.stderr
    assert " dagster\n" not in ran.stderr
    assert not (app.settings.home / "postgres").exists()
