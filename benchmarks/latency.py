"""From an inserted row to its request, through the whole stack."""

import subprocess
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.results import Line, at_most, figure
from benchmarks.rig import Rig
from tests.support.helpers import eventually, sql
from tests.support.receivers import Receivers, running_receivers
from tests.support.stack import UPKEEP, kill_with_children, running_stack

_INSERT = """
INSERT INTO dispatch_errors (event_type, target_workflow, webhook_url, next_retry_at, created_at)
SELECT 'paid', 'billing', %s, now(), now() - interval '2 hours' FROM generate_series(1, %s)"""
_SCHEDULE = """
INSERT INTO dispatch_errors (event_type, target_workflow, webhook_url, next_retry_at)
VALUES ('paid', 'billing', %s, now() + %s * interval '1 second')"""
_PLAIN_YAML = """
storage: {custom: {module: orchestration.local.storage, class: PostgresStorage}}
telemetry: {enabled: false}"""


def row_to_request(rig: Rig, rounds: int) -> Iterator[Line]:
    with rig.database() as url, running_receivers(2) as receivers:
        with running_stack(rig.folder, rig.environment(url, dispatch__linger="0s")):
            idle = _samples(url, receivers, 4 * rounds, rest=3, cycle=5)
            receivers.behave(1, delay=0.05)
            sql(url, _INSERT, receivers.urls[1], 20_000)
            eventually(lambda: "1" in receivers.ask("counts")["last_at"], 60)
            busy = _samples(url, receivers, 4 * rounds, rest=0.3, cycle=1)
        sql(url, "DELETE FROM dispatch_errors")
        yield figure("row to request, no sweep running", idle, "s")
        yield at_most("its median", median(idle), 7, " s")
        yield figure("row to request, beside another receiver's backlog of 20,000", busy, "s")
        yield at_most("its slowest", max(busy), 1, " s")

        (rig.folder / "dagster.yaml").write_text(_PLAIN_YAML)
        environment = rig.environment(url) | {
            "DAGSTER_POSTGRES_URL": rig.server.ensure_database("plain")
        }
        daemon = subprocess.Popen(
            [UPKEEP.with_name("dagster-daemon"), "run", "-m", "benchmarks.plain_dagster"],
            env=environment | {"DAGSTER_HOME": str(rig.folder)},
            cwd=rig.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            plain = _samples(url, receivers, rounds, rest=0, cycle=30)
        finally:
            kill_with_children(daemon.pid)
            daemon.wait()
        yield figure("row to request, on Dagster's defaults", plain, "s")


def _samples(url: str, receivers: Receivers, count: int, rest: float, cycle: float) -> list[float]:
    """Rows arrive at evenly spread points of the polling `cycle`. The first only warms up."""

    def last_at() -> float:
        return float(receivers.ask("counts")["last_at"].get("0", 0))

    seconds = []
    for number in range(count + 1):
        inserted = time.time()
        sql(url, _INSERT, receivers.urls[0], 1)
        while last_at() < inserted and time.time() < inserted + 120:
            time.sleep(0.1)
        if last_at() < inserted:
            raise TimeoutError("the row never arrived")
        seconds.append(last_at() - inserted)
        time.sleep(rest + cycle * (number + 0.5) / count * (number < count))
    return seconds[1:]


def scheduled_retries(rig: Rig, rounds: int) -> Iterator[Line]:
    """Each retry is too far from the last for one sweep to wait for both."""
    with rig.database() as url, running_receivers(1) as receivers:
        with running_stack(rig.folder, rig.environment(url, dispatch__linger="0s")):
            for number in range(1, 2 * rounds + 1):
                sql(url, _SCHEDULE, f"{receivers.urls[0]}/retry", number * 21.7)
            unresolved = "SELECT id FROM dispatch_errors WHERE resolved_at IS NULL"
            eventually(lambda: time.sleep(1) or not sql(url, unresolved), 60 * rounds + 60)
        due = dict(
            sql(url, "SELECT id::text, extract(epoch FROM next_retry_at) FROM dispatch_errors")
        )
        late = [at - float(due[key]) for key, _, at in receivers.ask("with_path")]
    yield figure("from next_retry_at to the request", late, "s")
    yield at_most("its median", median(late), 1, " s")
