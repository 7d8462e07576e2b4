"""Sensors that ask the database what is due, and never spin."""

import time
from collections.abc import Callable, Collection
from datetime import timedelta
from itertools import takewhile
from typing import Any

import dagster as dg
import psycopg

from orchestration import backoff
from orchestration.audit import Actor
from orchestration.database import Transaction
from orchestration.defs.conventions import (
    IDLE_TAG,
    JOB_TAG,
    is_automatic,
    is_tagged,
    require_automatic,
)
from orchestration.errors import NotApplicableError, UpkeepError
from orchestration.local.databases import application_database
from orchestration.notifications.direct import alert_directly, announce_recovery
from orchestration.outbox import Alert
from orchestration.redaction import describe
from orchestration.settings import Settings
from orchestration.settings.jobs import SECONDS_TO_START

_FIRST_WAIT, _LONGEST_WAIT = timedelta(seconds=5), timedelta(minutes=5)
_STARTING = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]

Tick = dg.SensorResult | dg.SkipReason
Look = Callable[[dg.SensorEvaluationContext, Transaction], Tick]
# How many more runs are needed, and the ids of the runs that this number already allows for.
Demand = Callable[[Transaction], tuple[int, Collection[str]]]


def watching(
    settings: Settings,
    name: str,
    description: str,
    look: Look,
    *,
    duty: str,
    seconds: int,
    job: Any = None,
) -> dg.SensorDefinition:
    status = dg.DefaultSensorStatus

    @dg.sensor(
        name=name,
        description=description,
        job=job,
        minimum_interval_seconds=seconds,
        default_status=status.RUNNING if is_automatic(settings, duty) else status.STOPPED,
    )
    def sensor(context: dg.SensorEvaluationContext) -> Tick:
        actor = Actor(name)
        try:
            require_automatic(settings, duty)
            with (
                application_database(settings) as database,
                database.transaction(statement_timeout="40s") as tx,
            ):
                tick = look(context, tx)
        except NotApplicableError as reason:
            return dg.SkipReason(str(reason))
        except (psycopg.Error, UpkeepError) as error:
            if isinstance(error, psycopg.OperationalError):
                alert = Alert("DATABASE UNREACHABLE", {"Error": describe(error)})
                alert_directly(settings, actor, "database", alert)
            return dg.SkipReason(describe(error))
        announce_recovery(settings, actor, "database", Alert("DATABASE RECOVERED"))
        return tick

    return sensor


def launching(
    settings: Settings, name: str, description: str, job: dg.JobDefinition, demand: Demand
) -> dg.SensorDefinition:
    def look(context: dg.SensorEvaluationContext, tx: Transaction) -> Tick:
        try:
            with tx.savepoint():
                needed, allowed_for = demand(tx)
        except (psycopg.ProgrammingError, psycopg.DataError):
            needed, allowed_for = 1, ()  # the run names the problem, and its failure alerts
        if needed <= 0:
            return dg.SkipReason("Nothing is waiting for a run.")
        needed -= _runs_on_their_way(context.instance, job.name, allowed_for)
        if needed <= 0:
            return dg.SkipReason("A run is on its way.")
        if (seconds := _seconds_to_back_off(context.instance, name)) > 0:
            return dg.SkipReason(
                f"The last run failed or did nothing; next try in {seconds:.0f} s."
            )
        return dg.SensorResult([dg.RunRequest() for _ in range(needed)])

    return watching(settings, name, description, look, duty=job.name, seconds=1, job=job)


def _runs_on_their_way(instance: dg.DagsterInstance, job: str, except_for: Collection[str]) -> int:
    unfinished = dg.RunsFilter(
        tags={JOB_TAG: job}, statuses=[dg.DagsterRunStatus.QUEUED, *_STARTING]
    )
    return sum(
        record.dagster_run.run_id not in except_for
        and (
            record.dagster_run.status == dg.DagsterRunStatus.QUEUED
            or time.time() - record.update_timestamp.timestamp() < SECONDS_TO_START
        )
        for record in instance.get_run_records(unfinished, limit=200)
    )


def _seconds_to_back_off(instance: dg.DagsterInstance, sensor: str) -> float:
    launched = instance.get_run_records(
        dg.RunsFilter(tags={"dagster/sensor_name": sensor}), limit=8
    )
    in_vain = list(takewhile(lambda r: _was_in_vain(r.dagster_run), launched))
    if not in_vain:
        return 0
    wait = backoff.exponential(_FIRST_WAIT, len(in_vain), _LONGEST_WAIT)
    return in_vain[0].update_timestamp.timestamp() + wait.total_seconds() - time.time()


def _was_in_vain(run: dg.DagsterRun) -> bool:
    return run.is_failure_or_canceled or is_tagged(run, IDLE_TAG)
