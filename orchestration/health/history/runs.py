"""Puts the launch and the end of a run on record, and alerts when a job has recovered."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import cast

from orchestration.audit import Actor, record
from orchestration.audit.masking import UUID_TEXT
from orchestration.audit.trail import TrailFilter, find_records
from orchestration.common.roles import Login, LoginMethod
from orchestration.database import Queries, Transaction
from orchestration.outbox import Alert, queue_alerts
from orchestration.outbox.alerts import end_trouble
from orchestration.settings import Settings

SQL = Queries(__file__)
_RUNS = "dagster_runs"


def record_run(
    tx: Transaction,
    settings: Settings,
    actor: Actor,
    counts: Mapping[str, int],
    in_force: Mapping[str, object],
    *,
    succeeded: bool,
    caught_up: bool = True,
) -> None:
    """A run that a limit or a past day kept from `caught_up` is not the job's last success."""
    record(tx, actor, "run", settings=in_force, details=counts)
    if succeeded and caught_up:
        tx.run(SQL.note_success, job=actor.job, run_id=actor.run_id)
        if end_trouble(tx, f"job {actor.job}"):
            queue_alerts(tx, settings, actor, [Alert("JOB RECOVERED", {"Job": actor.job})])


def last_successes(tx: Transaction) -> dict[str, datetime]:
    return dict(tx.tuples(SQL.last_successes))


def record_launch(tx: Transaction, actor: Actor, ids: Sequence[str]) -> None:
    for launch_id in ids:
        run_id = launch_id if UUID_TEXT.fullmatch(launch_id) else None  # a backfill's is shorter
        record(tx, replace(actor, run_id=run_id), "launched", table=_RUNS, keys=[launch_id])


def launcher_of(tx: Transaction, settings: Settings, launch_id: str) -> Login | None:
    for found in find_records(tx, settings, TrailFilter(_RUNS, launch_id, action="launched"), 1):
        if found.operator:
            return Login(found.operator, cast("LoginMethod", found.authentication), roles=[])
    return None
