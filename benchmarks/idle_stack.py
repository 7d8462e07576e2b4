"""What `upkeep up` costs while it has nothing to do, beside release 0.2 in the same run."""

import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil

from benchmarks.released import both_releases, environment_for
from benchmarks.results import Line, at_most, figure
from benchmarks.rig import Rig
from tests.support.helpers import ROOT, eventually, free_port, sql
from tests.support.receivers import running_receivers

_SECONDS = 60  # Dagster's slowest loop
_SESSIONS = "SELECT sum(sessions)::bigint FROM pg_stat_database"
_DUE = """INSERT INTO dispatch_errors (event_type, target_workflow, webhook_url, next_retry_at)
VALUES ('paid', 'billing', %s, now())"""


def doing_nothing(rig: Rig, rounds: int) -> Iterator[Line]:
    found = defaultdict[str, list[dict[str, float]]](list)
    for number, (who, code) in enumerate([*both_releases(rig).items()] * rounds):
        with _running(rig, code, number) as (up, _):
            time.sleep(15)
            found[who].append(_cost(rig, up))
    for who, samples in found.items():
        for what in samples[0]:
            yield figure(f"{who}: {what}", [each[what] for each in samples], "")

    def middle(who: str, what: str) -> float:
        return median(each[what] for each in found[who])

    yield at_most("CPU over 0.2's", middle("now", "% CPU") / middle("0.2", "% CPU"), 0.2)
    yield at_most("memory", middle("now", "MB"), 550, " MB")
    yield at_most("new connections", middle("now", "connections/s"), 2, "/s")


def on_a_busy_machine(rig: Rig, rounds: int) -> Iterator[Line]:
    """Six processes spin, and each row needs a run of its own."""
    waits = []
    with (
        running_receivers(1) as receivers,
        _running(rig, ROOT, -1, dispatch__linger="0s") as (_, url),
    ):
        # Linux may share the cores by session, and would then count these as one.
        spin = [sys.executable, "-c", "while True: pass"]
        busy = [subprocess.Popen(spin, start_new_session=True) for _ in range(6)]
        try:
            for _ in range(rounds):
                started = time.time()
                sql(url, _DUE, receivers.urls[0])
                eventually(
                    lambda: not sql(url, "SELECT 1 FROM dispatch_errors WHERE resolved_at IS NULL"),
                    180,
                )
                waits.append(time.time() - started)
                eventually(lambda: not sql(url, "TABLE upkeep.sweeps"), 60)
        finally:
            for process in busy:
                process.kill()
                process.wait()
    yield figure("from a row to its delivery, beside six busy processes", waits, "s")


@contextmanager
def _running(rig: Rig, code: Path, number: int, **own: str) -> Iterator[tuple[psutil.Process, str]]:
    url, log = rig.server.ensure_database(f"app_{number + 1}"), rig.folder / "up.log"
    environment = environment_for(rig, code, url, **own)
    environment["DAGSTER_POSTGRES_URL"] = rig.server.ensure_database(f"dagster_{number + 1}")
    options = {"cwd": rig.folder, "env": environment, "stderr": subprocess.STDOUT}
    upkeep = [sys.executable, "-m", "orchestration"]
    with log.open("w") as output:
        subprocess.run([*upkeep, "migrate", "--app-tables"], stdout=output, check=True, **options)
        ports = [f"--port={free_port()}", f"--api-port={free_port()}"]
        with subprocess.Popen([*upkeep, "up", *ports], stdout=output, **options) as up:
            try:
                eventually(lambda: "is running" in log.read_text(), 180)
                yield psutil.Process(up.pid), url
            finally:
                up.send_signal(signal.SIGTERM)


def _cost(rig: Rig, up: psutil.Process) -> dict[str, float]:
    """Memory is the proportional set size, which counts a shared page once."""
    pid = int((rig.server.folder / "data/postmaster.pid").read_text().split()[0])
    postgres, any_database = psutil.Process(pid), rig.server.url("postgres")
    [(sessions,)], before = sql(any_database, _SESSIONS), _seconds(up=up, postgres=postgres)
    megabytes = []
    for _ in range(_SECONDS // 5):
        time.sleep(5)
        megabytes.append(_megabytes(up))
    used = _seconds(up=up, postgres=postgres) - before
    return {
        "% CPU": 100 * used.total() / _SECONDS,
        "% CPU in PostgreSQL": 100 * used["postgres"] / _SECONDS,
        "MB": median(megabytes),
        "MB in PostgreSQL": _megabytes(postgres),
        "connections/s": (sql(any_database, _SESSIONS)[0][0] - sessions) / _SECONDS,
    }


def _seconds(**roots: psutil.Process) -> Counter[str]:
    """With the time of the children that have ended."""
    used = Counter[str]()
    for name, root in roots.items():
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                used[name] += sum(process.cpu_times()[:4])
    return used


def _megabytes(root: psutil.Process) -> float:
    total = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20
