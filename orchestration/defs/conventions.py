"""Names, tags and options that all of Upkeep's definitions share."""

from collections.abc import Callable
from datetime import date
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

import dagster as dg
from pydantic import Field

from orchestration.common.errors import NotApplicableError
from orchestration.defs.resource import UpkeepResource
from orchestration.settings import Settings
from orchestration.settings.jobs import JOB_TAG

DRY_RUN_TAG = "upkeep/dry_run"
RESULT_TAG = "result"
IDLE_TAG = ".dagster/upkeep_idle"  # the run changed nothing, or found nothing red
POSTGRES = {"postgres"}


ScheduleTick = Callable[[dg.ScheduleEvaluationContext, UpkeepResource], dg.RunRequest]


class OperatorConfig(dg.Config):
    operator: str = Field("", description="Your name, for the audit trail.")


class RunOptions(OperatorConfig):
    dry_run: bool = Field(False, description="Report what would be done, and change nothing.")
    limit: int = Field(0, ge=0, description="Take at most this many rows. 0 takes all.")


class JobOptions(TypedDict):
    name: str
    description: str
    executor_def: dg.ExecutorDefinition
    run_tags: dict[str, str]


def job_options(name: str, description: str, most_seconds: float | None = None) -> JobOptions:
    limit = {"dagster/max_runtime": str(round(most_seconds))} if most_seconds else {}
    return {
        "name": name,
        "description": description,
        # A process for each step would add seconds to every run.
        "executor_def": dg.in_process_executor,
        "run_tags": {JOB_TAG: name, **limit},
    }


def is_tagged(run: dg.DagsterRun, tag: str) -> bool:
    return run.tags.get(tag) == "true"


def require_automatic(settings: Settings, job: str) -> None:
    settings.require_enabled(job)
    if not settings.is_live(job):
        raise NotApplicableError(settings.how_to_go_live(job))


def is_automatic(settings: Settings, job: str) -> bool:
    return settings.job(job).enabled and settings.is_live(job)


def schedule_for(
    settings: Settings,
    job: Any,
    description: str,
    tick: ScheduleTick = lambda *_: dg.RunRequest(),
) -> dg.ScheduleDefinition:
    """`tick` may raise NotApplicableError to skip."""
    status = dg.DefaultScheduleStatus

    @dg.schedule(
        name=f"{job.name}_schedule",
        job=job,
        description=description,
        cron_schedule=str(settings.schedule(job.name)),
        execution_timezone=settings.timezone,
        default_status=status.RUNNING if is_automatic(settings, job.name) else status.STOPPED,
    )
    def schedule(
        context: dg.ScheduleEvaluationContext, upkeep: UpkeepResource
    ) -> dg.RunRequest | dg.SkipReason:
        try:
            require_automatic(settings, job.name)  # someone may have switched it on in the UI
            return tick(context, upkeep)
        except NotApplicableError as reason:
            return dg.SkipReason(str(reason))

    return schedule


def scheduled_day(context: dg.ScheduleEvaluationContext, settings: Settings) -> date:
    return context.scheduled_execution_time.astimezone(ZoneInfo(settings.timezone)).date()


def days_of(context: dg.AssetExecutionContext) -> list[date]:
    """A run from the launchpad may have none."""
    has_days = context.has_partition_key or context.has_partition_key_range
    return [date.fromisoformat(key) for key in context.partition_keys] if has_days else []
