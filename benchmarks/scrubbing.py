"""Pseudonymizing a million leads, and the small nightly case."""

import json
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.results import Line, at_least, at_most, figure
from benchmarks.rig import Rig, settle
from orchestration.audit.events import Event, publish
from orchestration.database import Database
from orchestration.local.binaries import find_binaries
from tests.support.helpers import sql

ROWS = 1_000_000
LOAD_LEADS = """
INSERT INTO leads (company_name, city, email, phone, contact_person, notes, progress_deadline,
                   protection_until)
SELECT 'Company ' || n, 'Berlin', 'lead' || n || '@example.org', '+49 30 23125 000',
       'Contact ' || n, repeat('note ', 20), now() - interval '99 days',
       now() - interval '99 days' + n * interval '1 s'
FROM generate_series(1, %s) AS n"""


def scrub(rig: Rig, who: str, rows: int) -> Any:
    with rig.database() as url:
        sql(url, LOAD_LEADS, rows)
        settle(url)
        run = rig.measure("benchmarks.scrubbers", url, who, retention__pace="full")
    if run["rows"] != rows:
        raise RuntimeError(f"{who} changed {run['rows']} of {rows} rows")
    return run | {"rate": rows / run["seconds"]}


def a_million_leads(rig: Rig, rounds: int) -> Iterator[Line]:
    # The loop's pace does not depend on the size, and a million would take it minutes a round.
    short, long, loop_size = ("upkeep", ROWS // 10), ("upkeep", ROWS), ("row_by_row", ROWS // 50)
    by_size = defaultdict(list)
    # A short run on either side of each long one, so that both see the same drift of the machine.
    for who, rows in (short, long, short, ("one_update", ROWS), loop_size) * rounds:
        by_size[who, rows].append(scrub(rig, who, rows))
    tenth, full, one_update, loop = by_size.values()

    def middle(runs: Any, what: str) -> float:
        return float(median(run[what] for run in runs))

    for (who, rows), runs in by_size.items():
        yield figure(f"{rows:,} leads: {who}", [run["rate"] for run in runs], "/s")
    yield at_least("over one bare UPDATE", middle(full, "rate") / middle(one_update, "rate"), 0.55)
    yield at_least("over the row-by-row loop", middle(full, "rate") / middle(loop, "rate"), 6)
    yield figure("batch p95", [run["p95"] for run in full], "ms")
    for label, runs in (("100,000", tenth), ("1,000,000", full)):
        yield figure(f"{label} leads: memory", [run["megabytes"] for run in runs], "MB")
    for what, most in (("seconds", 11), ("megabytes", 1.2)):
        yield at_most(
            f"ten times the leads: {what}", middle(full, what) / middle(tenth, what), most
        )


def deleting_with_an_archive(rig: Rig, rounds: int) -> Iterator[Line]:
    rule = {
        "table": "leads",
        "counts_from": "protection_until",
        "period": "60d",
        "action": "delete",
    }
    runs = defaultdict(list)
    for who in ("archiving", "one_copy") * rounds:
        with rig.database() as url, TemporaryDirectory() as folder:
            sql(url, LOAD_LEADS, ROWS)
            settle(url)
            rules = json.dumps({"tidy": rule | {"archive": folder}})
            runs[who].append(
                rig.measure("benchmarks.scrubbers", url, who, rules=rules, retention__pace="full")
            )
            if runs[who][-1]["rows"] != ROWS:
                raise RuntimeError(f"{who} did not delete all rows")
    for who, some in runs.items():
        yield figure(
            f"deleting 1,000,000 rows: {who}", [ROWS / run["seconds"] for run in some], "/s"
        )
    ours, bare = (median(run["seconds"] for run in some) for some in runs.values())
    yield at_least("over one COPY (DELETE … RETURNING *)", bare / ours, 0.35)
    yield at_most("memory", max(run["megabytes"] for run in runs["archiving"]), 300, " MB")


def beside_the_application(rig: Rig, rounds: int) -> Iterator[Line]:
    """pgbench updates random leads, 200 a second, without a run and then through a whole one."""
    alone, during, runs = [], [], []
    for _ in range(rounds):
        with rig.database() as url:
            sql(url, LOAD_LEADS, ROWS)
            settle(url)
            alone.append(_slowest_percent(rig, url, partial(time.sleep, 60)))
            scrub_all = partial(rig.measure, "benchmarks.scrubbers", url, "upkeep")
            during.append(_slowest_percent(rig, url, lambda run=scrub_all: runs.append(run())))
    yield figure("the application's updates, p99: no run", alone, "ms")
    yield figure("during a run", during, "ms")
    yield at_most("during a run, over no run", median(during) / median(alone), 2)
    yield at_most("1,000,000 leads", median(run["seconds"] for run in runs), 300, " s")
    yield at_most("batch p95", median(run["p95"] for run in runs), 100, " ms")


def _slowest_percent(rig: Rig, url: str, meanwhile: Callable[[], object]) -> float:
    script = rig.folder / "update.sql"
    script.write_text(
        f"\\set id random(1, {ROWS})\nUPDATE leads SET last_activity_at = now() WHERE id = :id;"
    )
    options = ["-n", "-f", script, "-c", "4", "-R", "200", "-T", "3600", "--log"]
    with subprocess.Popen(
        [find_binaries() / "pgbench", *options, url], cwd=rig.folder, stdout=subprocess.DEVNULL
    ) as pgbench:
        try:
            meanwhile()
        finally:
            pgbench.send_signal(signal.SIGALRM)  # its time is up
    [log] = rig.folder.glob("pgbench_log.*")
    milliseconds = [int(line.split()[2]) / 1000 for line in log.read_text().splitlines()]
    log.unlink()
    return quantiles(milliseconds, n=100)[-1]


def a_usual_night(rig: Rig, rounds: int) -> Iterator[Line]:
    nights, publishing = [], []
    for _ in range(rounds):
        with rig.database() as url:
            sql(url, LOAD_LEADS, 100)
            started = time.time()
            for job in ("warn_lead_progress", "expire_lead_protection", "pseudonymize_leads"):
                if rig.measure("orchestration", url, "run", job, "--json")["done"] != 100:
                    raise RuntimeError(f"{job} did not take all 100 leads")
            nights.append(time.time() - started)
    yield at_most("100 leads through all three jobs, as Dagster runs", median(nights), 30, " s")
    with rig.database() as url, Database(url) as database:
        for _ in range(500):
            started = time.time()
            with database.transaction() as tx:
                publish(tx, [Event("Measured", {"leadId": 1})])
            publishing.append(1000 * (time.time() - started))
    yield at_most(
        "publishing an event, with its commit: p95", quantiles(publishing, n=20)[-1], 10, " ms"
    )
