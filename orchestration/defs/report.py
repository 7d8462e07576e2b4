"""The asset `compliance_report` and its job `report_compliance`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from typing import Any

import dagster as dg

from orchestration.core import Upkeep
from orchestration.core.reports import FiguresByJob
from orchestration.defs.conventions import (
    OperatorConfig,
    days_of,
    job_options,
    schedule_for,
    scheduled_day,
)
from orchestration.defs.keys import asset_key
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.steps import run_step
from orchestration.defs.summary import Summary
from orchestration.errors import UsageError
from orchestration.settings import Settings

JOB = "report_compliance"
_ABOUT = "Each day's evidence: what was due, done, late, held and refused, as a page and as CSV."


def definitions(settings: Settings) -> dg.Definitions:
    @dg.asset(
        key=asset_key("compliance_report"),
        description=_ABOUT,
        deps=[asset_key("audit_trail")],
        group_name="evidence",
        kinds={"csv"},
        partitions_def=dg.DailyPartitionsDefinition(
            start_date=str(settings.retention.first_day), timezone=settings.timezone
        ),
        backfill_policy=dg.BackfillPolicy.single_run(),
        output_required=False,
    )
    def compliance_report(
        context: dg.AssetExecutionContext, config: OperatorConfig, upkeep: UpkeepResource
    ) -> Iterator[Any]:
        work = partial(_write, context)
        if (yield from run_step(context, upkeep, JOB, work, operator=config.operator)):
            yield dg.MaterializeResult()

    def yesterday(context: dg.ScheduleEvaluationContext, _: UpkeepResource) -> dg.RunRequest:
        return dg.RunRequest(
            partition_key=str(scheduled_day(context, settings) - timedelta(days=1))
        )

    job = dg.define_asset_job(selection=[compliance_report], **job_options(JOB, _ABOUT))
    schedule = schedule_for(settings, job, "Reports on the day before.", yesterday)
    return dg.Definitions(assets=[compliance_report], jobs=[job], schedules=[schedule])


def _write(context: dg.AssetExecutionContext, upkeep: Upkeep) -> Summary:
    if not (days := days_of(context)):
        raise UsageError("choose the partition, or partitions, to report on")
    figures = upkeep.reports.write_daily(days)
    for day, of_day in figures.items():
        context.add_asset_metadata(_summary("", [of_day]).metadata, partition_key=str(day))
    which = f"s for {days[0]} to {days[-1]}" if len(days) > 1 else f" for {days[0]}"
    return _summary(f"Wrote the report{which} into {upkeep.reports.folder}.", [*figures.values()])


def _summary(line: str, days: list[FiguresByJob]) -> Summary:
    by_job, total = defaultdict[str, Counter[str]](Counter), Counter[str]()
    for day in days:
        for job, figures in day.items():
            by_job[job].update(figures)
            total.update(figures)
    return Summary(
        line,
        {f"total_{name}": count for name, count in total.items()},
        {"duties": [{"job": job, **figures} for job, figures in by_job.items()]},
    )
