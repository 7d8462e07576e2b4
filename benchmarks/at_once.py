"""From a commit to its request while a sweep lingers, and what that lingering costs."""

import json
import random
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from statistics import median, quantiles

import httpx
import psutil
import psycopg

from benchmarks.results import Line, at_most, figure
from benchmarks.rig import Rig
from tests.support.helpers import eventually, sql
from tests.support.receivers import Receivers, running_receivers
from tests.support.stack import running_stack

_BODY = json.dumps({"text": "x" * 488})
_SEND = "SELECT upkeep.send('billing', 'paid', %s)::text"
_ENQUEUE = """INSERT INTO pgqueuer (priority, status, entrypoint, payload)
VALUES (0, 'queued', 'send', convert_to(%s, 'UTF8')) RETURNING id::text"""
_BACKENDS = """SELECT pid FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'upkeep'"""
_SWEEPS = "SELECT DISTINCT run_id FROM upkeep.dispatch_attempts"
_RUNS = "{ runsOrError { ... on Runs { results { jobName creationTime } } } }"
_SECONDS_FOR_RATE = {1: 20, 200: 5}  # in each round


def commit_to_request(rig: Rig, rounds: int) -> Iterator[Line]:
    """Upkeep runs as `upkeep dev`, and hands over to a new run once for each round."""
    with rig.database() as url, running_receivers(1) as receivers:
        own = _settings(receivers) | {"dispatch__time_budget": "20s"}
        with running_stack(rig.folder, rig.environment(url, **own)):
            eventually(lambda: sql(url, "TABLE upkeep.sweeps"), 120)
            time.sleep(5)  # the stack's first runs and ticks
            for rate, waits in _waits(url, _SEND, receivers, rounds):
                yield at_most(f"Upkeep, {rate} a second: median", median(waits), 100, " ms")
                yield at_most(f"Upkeep, {rate} a second: p99", _p99(waits), 500, " ms")
            yield figure("the sweeps that took turns at that", [len(sql(url, _SWEEPS))], "runs")
        with _running(rig, url, "pgqueuer_waiting", receivers):
            eventually(lambda: sql(url, "SELECT to_regclass('pgqueuer')")[0][0], 60)
            time.sleep(1)
            for rate, waits in _waits(url, _ENQUEUE, receivers, 1):
                yield figure(f"PgQueuer, {rate} a second: median", [median(waits)], "ms")
                yield figure(f"PgQueuer, {rate} a second: p99", [_p99(waits)], "ms")


def runs_in_an_hour(rig: Rig, rounds: int) -> Iterator[Line]:
    """With the default linger and time budget. Each minute has five seconds at the higher rate."""
    with rig.database() as url, running_receivers(1) as receivers:
        own = {"dispatch__targets__billing__url": f"{receivers.urls[0]}/x"}
        with running_stack(rig.folder, rig.environment(url, **own)) as stack:
            sql(url, _SEND % "'1'")
            eventually(lambda: sql(url, _SWEEPS), 120)
            start, waits = time.time(), list[float]()
            while time.time() < start + 3600:
                for _, some in _waits(url, _SEND, receivers, 1, {1: 50, 200: 5}):
                    waits += some
            runs = httpx.post(f"{stack.ui}/graphql", json={"query": _RUNS}, trust_env=False).json()
    results = runs["data"]["runsOrError"]["results"]
    jobs = Counter(run["jobName"] for run in results if 0 <= run["creationTime"] - start < 3600)
    yield at_most(f"Dagster runs in an hour: {dict(jobs)}", jobs.total(), 7, "")
    yield figure(f"the longest wait of {len(waits):,} rows", [max(waits)], "ms")


def cost_of_waiting(rig: Rig, rounds: int) -> Iterator[Line]:
    with (
        rig.database() as url,
        running_receivers(1) as receivers,
        _running(rig, url, "upkeep_waiting", receivers) as pid,
    ):
        eventually(lambda: sql(url, "TABLE upkeep.sweeps"), 60)
        time.sleep(1)
        parts = [psutil.Process(pid), *(psutil.Process(p) for (p,) in sql(url, _BACKENDS))]
        before = sum(sum(part.cpu_times()[:2]) for part in parts)
        time.sleep(seconds := 5 * rounds)
        used = sum(sum(part.cpu_times()[:2]) for part in parts) - before
    yield at_most("a waiting sweep, with its queries", 100 * used / seconds, 3, "% of a core")


def _settings(receivers: Receivers) -> dict[str, str]:
    return {
        "dispatch__linger": "always",
        "dispatch__targets__billing__url": f"{receivers.urls[0]}/x",
    }


@contextmanager
def _running(rig: Rig, url: str, who: str, receivers: Receivers) -> Iterator[int]:
    address = f"{receivers.urls[0]}/x"
    with rig.start("benchmarks.senders", url, who, 0, address, **_settings(receivers)) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def _waits(
    url: str,
    insert: str,
    receivers: Receivers,
    rounds: int,
    seconds_for_rate: Mapping[int, int] = _SECONDS_FOR_RATE,
) -> Iterator[tuple[int, list[float]]]:
    """In milliseconds. Rows come at random times, so that they meet each point of a poll."""
    chance = random.Random(1)
    for rate, seconds in seconds_for_rate.items():
        committed, due = {}, time.time()
        with psycopg.connect(url, autocommit=True) as connection:
            for _ in range(rate * seconds * rounds):
                due += chance.uniform(0, 2 / rate)
                time.sleep(max(due - time.time(), 0))
                [(key,)] = connection.execute(insert, [_BODY])
                committed[key] = time.time()
        time.sleep(3)
        arrived = {key: at for key, _, at in receivers.ask("with_path")}
        yield rate, [1000 * (arrived[key] - at) for key, at in committed.items()]


def _p99(waits: list[float]) -> float:
    return quantiles(waits, n=100, method="inclusive")[-1]
