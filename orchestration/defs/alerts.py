"""The job `send_alert`, and the sensors that launch it. A sensor itself sends nothing."""

import time
from functools import partial
from typing import Literal

import dagster as dg
import psycopg
from pydantic import Field

from orchestration.audit import Actor
from orchestration.common.errors import UsageError
from orchestration.common.redaction import clean
from orchestration.common.wording import counted
from orchestration.core import Upkeep
from orchestration.defs.conventions import DRY_RUN_TAG, RESULT_TAG, is_tagged, job_options
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.sensors import Tick, database_sensor
from orchestration.defs.steps import tag_result, without_data_in_errors
from orchestration.settings import Settings
from orchestration.settings.jobs import JOB_TAG

JOB = "send_alert"
_SECONDS_BETWEEN_OUTAGE_RUNS = 300  # only one of these runs in an hour sends an alert


class AlertOptions(dg.Config):
    about: Literal["burst", "database", "failed_run"] = Field(description="What to look at.")
    run_id: str = Field(default="", description="The run that failed.")


def definitions(settings: Settings) -> dg.Definitions:
    @dg.op(out=dg.Out(dg.Nothing), description="Looks again, and alerts unless that is a repeat.")
    def alert_if_still_so(
        context: dg.OpExecutionContext, config: AlertOptions, upkeep: UpkeepResource
    ) -> None:
        line = without_data_in_errors(partial(_alert, context, config, upkeep))
        context.log.info(line)
        tag_result(context.instance, context.run, line, is_idle=True)

    about = "Sends the alert for a failed run, an outage or a burst. Sensors launch it."

    @dg.job(**job_options(JOB, about, most_seconds=600))
    def job() -> None:
        alert_if_still_so()

    status = dg.DefaultSensorStatus

    @dg.run_failure_sensor(
        description="Alerts when one of Upkeep's runs fails, at most once an hour for each job.",
        request_job=job,
        # A run from `upkeep run` belongs to no code location.
        monitor_all_code_locations=True,
        minimum_interval_seconds=15,  # a tick takes one failed run
        default_status=status.STOPPED if settings.is_dormant else status.RUNNING,
    )
    def upkeep_run_failures(context: dg.RunFailureSensorContext) -> dg.RunRequest | None:
        run = context.dagster_run
        if run.tags.get(JOB_TAG) not in settings.job_names or is_tagged(run, DRY_RUN_TAG):
            return None
        return _request(AlertOptions(about="failed_run", run_id=run.run_id))

    bursts = database_sensor(
        settings,
        "dispatch_failure_bursts",
        "Alerts, once an hour, when many dispatches have failed within an hour.",
        _look_for_burst,
        active_with="retry_dispatches",
        seconds=60,
        job=job,
    )
    outages = database_sensor(
        settings,
        "database_outages",
        "Alerts when the application's database becomes unreachable, and when it is back.",
        _look_for_outage,
        active_with="check_compliance",
        seconds=15,
        job=job,
    )
    return dg.Definitions(jobs=[job], sensors=[upkeep_run_failures, bursts, outages])


def failure_reason(event: dg.DagsterEvent) -> str:
    """Upkeep's own words if it raised the failure; else only the kind of error."""
    data = event.step_failure_data
    if data.user_failure_data and data.user_failure_data.description:
        return data.user_failure_data.description
    return (data.error and data.error.cls_name) or "the step failed"


def _request(options: AlertOptions) -> dg.RunRequest:
    return dg.RunRequest(run_config=dg.RunConfig({"alert_if_still_so": options}))


def _look_for_burst(_: dg.SensorEvaluationContext, upkeep: Upkeep) -> Tick:
    if not upkeep.jobs.sweeps.unreported_burst():
        return dg.SkipReason("No new burst.")
    return dg.SensorResult([_request(AlertOptions(about="burst"))])


def _look_for_outage(context: dg.SensorEvaluationContext, upkeep: Upkeep) -> Tick:
    """During an outage the cursor holds the time of the last run; otherwise it holds 0."""
    last_run, requests = float(context.cursor or 0), [_request(AlertOptions(about="database"))]
    try:
        upkeep.health.ping()
    except psycopg.OperationalError:
        if time.time() - last_run < _SECONDS_BETWEEN_OUTAGE_RUNS:
            raise
        return dg.SensorResult(requests, cursor=str(time.time()))
    return dg.SensorResult(requests, cursor="0") if last_run else dg.SkipReason("It answers.")


def _alert(context: dg.OpExecutionContext, given: AlertOptions, resource: UpkeepResource) -> str:
    with resource.open(Actor(JOB, context.run.run_id)) as upkeep:
        if given.about == "database":
            error = upkeep.jobs.alerts.report_outage()
            return f"Outage: {error}." if error else "The database answers."
        if given.about == "burst":
            failures = upkeep.jobs.sweeps.alert_on_burst()
            return f"Alerted on {counted(failures, 'failure')}." if failures else "No new burst."
        run = context.instance.get_run_by_id(given.run_id)
        if not (run and run.is_failure and JOB_TAG in run.tags):
            raise UsageError("run_id must name a run of Upkeep's that has failed")
        failed = upkeep.acting_as(Actor(run.tags[JOB_TAG], run.run_id))
        reason = _why_it_failed(context.instance, run)
        if not _has_own_result(context.instance, run):
            tag_result(context.instance, run, f"Failed: {reason}")
        failed.jobs.alerts.report_failed_run(reason)
        return f"Reported that {run.tags[JOB_TAG]} failed."


def _why_it_failed(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    kinds = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RUN_FAILURE}
    for entry in instance.all_logs(run.run_id, of_type=kinds):  # a step fails before its run
        event = entry.get_dagster_event()
        return failure_reason(event) if event.is_step_failure else clean(event.message or "")
    return "the run failed"


def _has_own_result(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """A crashed run has no result. A repeat that never started may carry the first run's."""
    has_started = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_START)
    return bool(has_started) and run.tags.get(RESULT_TAG, "none") != "none"
