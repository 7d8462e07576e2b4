"""The asset `compliance_report` and its job `report_compliance`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from typing import Any

import dagster as dg

from orchestration.common.errors import UsageError
from orchestration.core import Upkeep
from orchestration.core.jobs.reports import FiguresByJob
from orchestration.defs.conventions import (
    OperatorConfig,
    days_of,
    job_options,
    schedule_for,
    scheduled_day,
)
from orchestration.defs.keys import asset_options
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.steps import run_step
from orchestration.defs.summary import Summary
from orchestration.settings import Settings

JOB = "report_compliance"
_ABOUT = "Each day's evidence: what was due, done, late, held and refused, as a page and as CSV."


def definitions(settings: Settings) -> dg.Definitions:
    @dg.asset(
        **asset_options(settings, "compliance_report", "evidence", deps=["audit_trail"]),
        description=_ABOUT,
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
    figures = upkeep.jobs.reports.write_daily(days)
    for day, of_day in figures.items():
        of_partition = replace(_summary("", [of_day]), links=_links(upkeep.settings, [day]))
        context.add_asset_metadata(of_partition.metadata, partition_key=str(day))
    which = f"s for {days[0]} to {days[-1]}" if len(days) > 1 else f" for {days[0]}"
    line = f"Wrote the report{which} into {upkeep.jobs.reports.folder}."
    return replace(_summary(line, [*figures.values()]), links=_links(upkeep.settings, days))


def _links(settings: Settings, days: list[date]) -> dict[str, str]:
    link = settings.console.link("/reports" if days[1:] else f"/reports/written/{days[0]}")
    return {"report": link} if link else {}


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
