"""What runs often must cost the same with ten times the history, and commands must start fast."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import pairwise
from statistics import median
from unittest.mock import patch

import psycopg

from benchmarks.results import Line, at_most, figure
from benchmarks.rig import Rig, settle
from orchestration import Settings, Upkeep
from orchestration.audit.chain import ChainLink, following
from orchestration.audit.records import Record
from orchestration.core.session import Session
from orchestration.database import Database
from orchestration.health.checks import all_checks
from tests.support.helpers import sql

# Records come at one pace, 1,000,000 in 1,000 days, so more of them means more past.
_HISTORY = """
INSERT INTO upkeep.audit_records (at, job, action, table_name, keys, run_id, settings, details)
SELECT now() - n * interval '86.4 s', 'retry_dispatches',
       (ARRAY['delivered', 'run'])[mod(n, 2) + 1], 'dispatch_errors',
       CASE WHEN mod(n, 2) = 0 THEN ARRAY[gen_random_uuid()::text] ELSE '{{}}' END,
       md5((n / 2)::text)::uuid, '{{"body": "payload", "timeout": "2min"}}', '{{"delivered": 1}}'
FROM generate_series({0}, 1, -1) n;
INSERT INTO dispatch_errors (event_type, target_workflow, next_retry_at, resolved_at, created_at)
SELECT 'e', 't', at, at, at FROM upkeep.audit_records WHERE action = 'delivered';
INSERT INTO upkeep.dead_letters (kind, item_id, target, cause, error, attempts, details, resolution)
SELECT 'dispatch', n, 't', 'gone', '', 1, '{{}}', 'cancelled' FROM generate_series(1, {0} / 20) n"""


def ten_times_the_history(rig: Rig, rounds: int) -> Iterator[Line]:
    with rig.database() as young_url, rig.database() as old_url:
        for url, records in ((young_url, 100_000), (old_url, 1_000_000)):
            sql(url, _HISTORY.format(records))
            _seal_in_bulk(url)
            settle(url)
            daily = rig.measure(__name__, url, "first_check")
        # In turns, so that both see the same drift of the machine.
        runs = [rig.measure(__name__, url, "often") for url in (young_url, old_url) * rounds]
        whole = rig.measure(__name__, old_url, "all_history")
    for what in ("a sensor tick", "status", "metrics", "the hourly check", "a 90-day report"):
        young, old = ([1000 * run[what] for run in runs[turn::2]] for turn in (0, 1))
        yield figure(f"{what}: 1,000,000 records", old, "ms")
        yield at_most(f"{what}: over 100,000 records", median(old) / median(young), 1.5)
    yield figure("the daily check of all 1,000,000", [daily["seconds"]], "s")
    yield figure("a report of all 1,000 days", [whole["seconds"]], "s")
    yield at_most("its memory", whole["megabytes"], 300, " MB")


def starting_a_command(rig: Rig, rounds: int) -> Iterator[Line]:
    commands = {name: ["-m", "orchestration", *name.split()] for name in ("status", "dlq list")}
    commands["import dagster"] = ["-c", "import dagster"]
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    with rig.database() as url:
        for name in (*commands,) * rounds * 5:
            started = time.time()
            options = {"env": rig.environment(url), "cwd": rig.folder, "capture_output": True}
            subprocess.run([sys.executable, *commands[name]], check=True, **options)
            seconds[name].append(time.time() - started)
    yield from (figure(name, some, "s") for name, some in seconds.items())
    dagster = median(seconds.pop("import dagster"))
    for name, some in seconds.items():
        yield at_most(f"{name}, over import dagster", median(some) / dagster, 0.5)


def _seal_in_bulk(url: str) -> None:
    head, unsealed = (
        ChainLink(0, ""),
        "SELECT NULL AS number, NULL AS hash, * FROM upkeep.audit_records ORDER BY id",
    )
    with (
        Database(url) as database,
        database.transaction(idle_in_transaction_session_timeout="0") as tx,
        psycopg.connect(url) as connection,
        connection.cursor().copy("COPY upkeep.audit_seals FROM STDIN") as seals,
    ):
        for rows in tx.fetch_in_batches(Record, unsealed, 5000):
            for row in rows:
                head = following(head, head.number + 1, row)
                seals.write_row((head.number, row.id, head.hash))
    sql(
        url,
        "UPDATE upkeep.audit_chain SET head_number = %s, head_hash = %s",
        head.number,
        head.hash,
    )


def _seconds(call: Callable[[], object], times: int = 1) -> float:
    ends = [time.time()]
    for _ in range(times):
        call()
        ends.append(time.time())
    return median(later - earlier for earlier, later in pairwise(ends))


def first_check(upkeep: Upkeep) -> dict[str, float]:
    """With no checkpoint it verifies the whole chain, as the daily one does."""
    return {"seconds": _seconds(lambda: upkeep.jobs.checks.run(all_checks(upkeep.settings)))}


def often(upkeep: Upkeep) -> dict[str, float]:
    checks, today, times = all_checks(upkeep.settings), upkeep.settings.today(), 15
    return {
        "the hourly check": _seconds(lambda: upkeep.jobs.checks.run(checks), times),
        "a sensor tick": _seconds(upkeep.jobs.sweeps.wanted, times),
        "status": _seconds(upkeep.status, times),
        "metrics": _seconds(upkeep.health.metrics, times),
        "a 90-day report": _seconds(lambda: upkeep.audit.report(today - timedelta(89))),
    }


def all_history(upkeep: Upkeep) -> dict[str, float]:
    return {
        "seconds": _seconds(lambda: upkeep.audit.report(upkeep.settings.today() - timedelta(1001)))
    }


if __name__ == "__main__":
    # Dagster's own database is left out: it has no history here.
    with (
        patch.object(Session, "noted_heads", return_value=[]),
        Upkeep(Settings(), actor="b") as core,
    ):
        print(json.dumps(globals()[sys.argv[1]](core)))
