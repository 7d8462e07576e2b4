"""What it costs to look when there is nothing to do, however much has been done."""

import time
from collections.abc import Callable, Iterator
from statistics import median

from pydantic import SecretStr

from benchmarks.results import Line, at_most, figure
from benchmarks.rig import Rig, settle
from orchestration.database import Database, Transaction
from orchestration.delivery.webhooks import backlog
from orchestration.delivery.webhooks.source import Source
from orchestration.health.metrics import render_metrics
from orchestration.settings import Settings
from tests.support.helpers import sql

_LOAD = """
INSERT INTO dispatch_errors (event_type, target_workflow, next_retry_at, resolved_at, created_at)
SELECT 'paid', 'billing', at, at, at
FROM (SELECT now() - n * interval '1 s' AS at FROM generate_series(1, 5000000) AS n) times"""


def five_million_finished_rows(rig: Rig, rounds: int) -> Iterator[Line]:
    settings = Settings.model_construct(database_url=SecretStr("named"))
    questions: dict[str, Callable[[Transaction], object]] = {
        "a sensor tick": lambda tx: backlog.sweeps_needed(tx, Source.find(tx, settings)),
        "/metrics": lambda tx: render_metrics(tx, settings),
    }
    with rig.database() as empty, rig.database() as full:
        sql(full, _LOAD)
        settle(full)
        for what, ask in questions.items():
            pairs = [[_milliseconds(url, ask) for url in (empty, full)] for _ in range(20 * rounds)]
            when_empty, when_full = zip(*pairs, strict=True)
            yield figure(f"{what}, empty table", when_empty, "ms")
            yield figure(f"{what}, 5,000,000 finished rows", when_full, "ms")
            yield at_most(f"{what}, full over empty", median(when_full) / median(when_empty), 2)


def _milliseconds(url: str, ask: Callable[[Transaction], object]) -> float:
    """On a fresh connection, as in the product, but without the time to make it."""
    with Database(url) as database, database.transaction() as tx:
        started = time.perf_counter()
        ask(tx)
        return 1000 * (time.perf_counter() - started)
