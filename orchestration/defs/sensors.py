"""Sensors that only read: the UI can preview a tick, and then nothing may have happened."""

import atexit
import time
from collections.abc import Callable, Collection
from datetime import timedelta
from functools import cache
from itertools import takewhile

import dagster as dg
import psycopg

from orchestration.common import backoff
from orchestration.common.errors import NotApplicableError
from orchestration.core import Upkeep
from orchestration.defs.conventions import IDLE_TAG, is_automatic, is_tagged, require_automatic
from orchestration.defs.steps import without_data_in_errors
from orchestration.health.stalls import BACKS_OFF, NOTHING_WAITS
from orchestration.settings import Settings
from orchestration.settings.jobs import JOB_TAG, SECONDS_TO_START

_FIRST_WAIT, _LONGEST_WAIT = timedelta(seconds=5), timedelta(minutes=5)
_LONGEST_QUERY = timedelta(seconds=40)  # a tick has 60
_STARTING = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]

Tick = dg.SensorResult | dg.SkipReason
# How many more runs are needed, and the ids of the runs that this number already allows for.
RunsWanted = Callable[[Upkeep], tuple[int, Collection[str]]]


def database_sensor(
    settings: Settings,
    name: str,
    description: str,
    evaluate: Callable[[dg.SensorEvaluationContext, Upkeep], Tick],
    *,
    active_with: str,
    seconds: int,
    job: dg.JobDefinition | None = None,
) -> dg.SensorDefinition:
    """It is on while the job `active_with` is live. An error makes a failed tick."""
    status = dg.DefaultSensorStatus

    # The sensor keeps its connection between ticks. A resource would also open Dagster's each time.
    @cache
    def upkeep() -> Upkeep:
        opened = Upkeep(settings.with_statement_timeout(_LONGEST_QUERY), actor=name)
        atexit.register(opened.close)
        return opened

    @dg.sensor(
        name=name,
        description=description,
        job_name=job.name if job else None,
        minimum_interval_seconds=seconds,
        default_status=status.RUNNING if is_automatic(settings, active_with) else status.STOPPED,
    )
    def sensor(context: dg.SensorEvaluationContext) -> Tick:
        def tick() -> Tick:
            require_automatic(settings, active_with)
            return evaluate(context, upkeep())

        try:
            return without_data_in_errors(tick)
        except NotApplicableError as reason:
            return dg.SkipReason(str(reason))

    return sensor


def queue_sensor(
    settings: Settings,
    name: str,
    description: str,
    job: dg.JobDefinition,
    wanted: RunsWanted,
    seconds: int = 1,
) -> dg.SensorDefinition:
    """Launches runs while work is waiting, and backs off when they get nowhere."""

    def evaluate(context: dg.SensorEvaluationContext, upkeep: Upkeep) -> Tick:
        try:
            needed, allowed_for = wanted(upkeep)
        except (psycopg.ProgrammingError, psycopg.DataError):
            needed, allowed_for = 1, ()  # the run names the problem, and its failure alerts
        if needed <= 0:
            return dg.SkipReason(NOTHING_WAITS)
        needed -= _runs_on_their_way(context.instance, job.name, allowed_for)
        if needed <= 0:
            return dg.SkipReason("A run is on its way.")
        if (wait := _seconds_to_back_off(context.instance, name)) > 0:
            return dg.SkipReason(f"{BACKS_OFF}; next try in {wait:.0f} s.")
        return dg.SensorResult([dg.RunRequest() for _ in range(needed)])

    return database_sensor(
        settings, name, description, evaluate, active_with=job.name, seconds=seconds, job=job
    )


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
    in_vain = list(takewhile(_was_in_vain, launched))
    if not in_vain:
        return 0
    wait = backoff.exponential(_FIRST_WAIT, len(in_vain), _LONGEST_WAIT)
    return in_vain[0].update_timestamp.timestamp() + wait.total_seconds() - time.time()


def _was_in_vain(record: dg.RunRecord) -> bool:
    """A sweep that has stayed up without work was not launched in vain."""
    run, seconds = record.dagster_run, (record.end_time or 0) - (record.start_time or 0)
    return run.is_failure_or_canceled or (is_tagged(run, IDLE_TAG) and seconds < 60)
