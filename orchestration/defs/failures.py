"""The alert for a failed run."""

import dagster as dg

from orchestration.audit import Actor
from orchestration.defs.conventions import DRY_RUN_TAG, JOB_TAG, is_tagged
from orchestration.history.runs import report_failure
from orchestration.local.databases import application_database
from orchestration.redaction import clean
from orchestration.settings import Settings


def definitions(settings: Settings) -> dg.Definitions:
    @dg.run_failure_sensor(
        description="Alerts when one of Upkeep's runs fails, at most once an hour for each job.",
        # A run from `upkeep run` belongs to no code location.
        monitor_all_code_locations=True,
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def upkeep_run_failures(context: dg.RunFailureSensorContext) -> None:
        run = context.dagster_run
        if JOB_TAG in run.tags and not is_tagged(run, DRY_RUN_TAG):
            steps = context.get_step_failure_events()
            reason = (
                failure_reason(steps[0]) if steps else clean(context.failure_event.message or "")
            )
            with application_database(settings) as database:
                report_failure(database, settings, Actor(run.tags[JOB_TAG], run.run_id), reason)

    return dg.Definitions(sensors=[upkeep_run_failures])


def failure_reason(event: dg.DagsterEvent) -> str:
    """Upkeep's own words if it raised the failure; else only the kind of error."""
    data = event.step_failure_data
    if data.user_failure_data and data.user_failure_data.description:
        return data.user_failure_data.description
    return (data.error and data.error.cls_name) or "the step failed"
