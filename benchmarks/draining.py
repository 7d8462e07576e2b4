"""Draining a backlog of dispatches: against the peers, with hanging receivers, and at scale."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from benchmarks import status_table
from benchmarks.results import Line, at_least, at_most, figure
from benchmarks.rig import Rig, settle
from tests.support.helpers import sql
from tests.support.receivers import running_receivers

ROWS, RECEIVERS = 50_000, 20
_CONTESTANTS = ("upkeep", "pgqueuer", "procrastinate", "bare")
# At its pace the full backlog would take Procrastinate four minutes a round.
_ROWS_FOR = {"procrastinate": ROWS // 10}

_LOAD = """
WITH event AS (
    INSERT INTO events (event_type, payload)
    SELECT 'paid', jsonb_build_object('text', repeat('x', %s)) FROM generate_series(1, %s)
    RETURNING id
)
INSERT INTO dispatch_errors (event_id, event_type, target_workflow, webhook_url, next_retry_at,
                             created_at)
SELECT id, 'paid', 'billing', (%s::text[])[1 + n %% %s], now() - interval '1 hour',
       now() - interval '2 hours' + n * interval '1 ms'
FROM (SELECT id, row_number() OVER () AS n FROM event) numbered"""
_LOAD_STATUS_TABLE = """
INSERT INTO webhooks (endpoint_id, topic, body, created_at)
SELECT n %% %s, 'billing', jsonb_build_object('text', repeat('x', 488)),
       now() - interval '2 hours' + n * interval '1 ms'
FROM generate_series(1, %s) AS n"""


def load_dispatches(url: str, rows: int, receivers: list[str], size: int = 500) -> None:
    sql(url, _LOAD, size - len('{"text": ""}'), rows, receivers, len(receivers))
    settle(url)


def drain(rig: Rig, who: str, rows: int = ROWS, delay: float = 0, hanging: int = 0) -> Any:
    with rig.database() as url, running_receivers(RECEIVERS) as receivers:
        for number in range(RECEIVERS):
            receivers.behave(number, delay=600 if number < hanging else delay)
        if who == "upkeep":
            load_dispatches(url, rows, receivers.urls)
        mapping = status_table.settings() if who == "upkeep_from_status_table" else {}
        if mapping:
            sql(url, status_table.TABLES)
            sql(url, status_table.ENDPOINTS, receivers.urls)
            sql(url, _LOAD_STATUS_TABLE, RECEIVERS, rows)
            settle(url)
        # These end the run only after the healthy receivers are long done.
        limits = {"dispatch__time_budget": "25s", "dispatch__timeout": "25s"} if hanging else {}
        run = rig.measure("benchmarks.senders", url, who, rows, *receivers.urls, **limits | mapping)
        seen = receivers.ask("counts")
    healthy = rows * (RECEIVERS - hanging) // RECEIVERS
    if not healthy <= seen["total"] <= healthy + 30 * hanging:
        raise RuntimeError(f"{who} sent {seen['total']} requests for {healthy} rows")
    last = max(at for number, at in seen["last_at"].items() if int(number) >= hanging)
    return run | {"rate": rows / run["seconds"], "until_last_request": last - run["started"]}


def against_peers(rig: Rig, rounds: int) -> Iterator[Line]:
    for delay, label in ((0, "at once"), (0.05, "in 50 ms")):
        runs: dict[str, list[Any]] = {who: [] for who in _CONTESTANTS}
        with_hanging = []
        for _ in range(rounds):  # interleaved, so that a slow minute hits all alike
            for who, own in runs.items():
                own.append(drain(rig, who, _ROWS_FOR.get(who, ROWS), delay))
            with_hanging.append(drain(rig, "upkeep", delay=delay, hanging=RECEIVERS // 10))
        rates = {who: median(run["rate"] for run in own) for who, own in runs.items()}
        for who, own in runs.items():
            yield figure(f"answers {label}: {who}", [run["rate"] for run in own], "/s")
        peer = max(rates["pgqueuer"], rates["procrastinate"])
        yield at_least(
            f"answers {label}: over the faster peer", rates["upkeep"] / peer, 1.5 if delay else 1.75
        )
        yield at_least(
            f"answers {label}: over the bare loop",
            rates["upkeep"] / rates["bare"],
            0.6 if delay else 0.75,
        )
        usual, disturbed = (
            median(run["until_last_request"] for run in own)
            for own in (runs["upkeep"], with_hanging)
        )
        yield at_least(
            f"answers {label}: others' rate with 2 of 20 hanging", usual / disturbed, 0.9
        )


def from_a_status_table(rig: Rig, rounds: int) -> Iterator[Line]:
    rates: dict[str, list[float]] = {
        who: [] for who in ("upkeep", "upkeep_from_status_table", "pgqueuer", "bare")
    }
    for _ in range(rounds):
        for who, own in rates.items():
            own.append(drain(rig, who)["rate"])
    yield from (figure(who, own, "/s") for who, own in rates.items())
    usual, from_status, peer, _ = map(median, rates.values())
    yield at_least("over PgQueuer", usual / peer, 1.6)
    yield at_least("from a status table, over the reference tables", from_status / usual, 0.8)


def at_scale(rig: Rig, rounds: int) -> Iterator[Line]:
    # A short run on either side of each long one, so that both see the same drift of the machine.
    runs = [drain(rig, "upkeep", rows) for rows in (ROWS, 10 * ROWS, ROWS) * rounds]
    usual, tenfold = runs[0::3] + runs[2::3], runs[1::3]
    for what, unit, most in (("seconds", "s", 11), ("megabytes", "MB", 1.2)):
        small, large = ([run[what] for run in own] for own in (usual, tenfold))
        yield figure(f"50,000 dispatches: {what}", small, unit)
        yield figure(f"500,000 dispatches: {what}", large, unit)
        yield at_most(f"ten times the dispatches: {what}", median(large) / median(small), most)
    with rig.database() as url, running_receivers(RECEIVERS) as receivers:
        load_dispatches(url, 100_000, receivers.urls)
        run = rig.measure("orchestration", url, "run", "retry_dispatches", "--json")
    yield at_most(
        f"a Dagster run that drains {run['delivered']:,} rows", run["megabytes"], 300, " MB"
    )


def large_payloads(rig: Rig, rounds: int) -> Iterator[Line]:
    peaks = []
    for _ in range(rounds):
        with rig.database() as url, running_receivers(RECEIVERS) as receivers:
            for number in range(RECEIVERS):
                receivers.behave(number, delay=0.5)
            load_dispatches(url, 200, receivers.urls, size=9_000_000)
            run = rig.measure("orchestration", url, "run", "retry_dispatches", "--json")
        if run["delivered"] != 200:
            raise RuntimeError(f"{run['delivered']} of 200 large payloads were delivered")
        peaks.append(run["megabytes"])
    yield at_most("a Dagster run with 200 payloads of 9 MB", max(peaks), 400, " MB")
