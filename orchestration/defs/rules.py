"""One factory makes each rule's asset, job and schedule."""

import time
from collections.abc import Callable, Iterator
from datetime import date
from typing import Any

import dagster as dg

from orchestration.core import Upkeep
from orchestration.defs.checks import check_specs, run_checks
from orchestration.defs.conventions import (
    POSTGRES,
    RunOptions,
    days_of,
    job_options,
    schedule_for,
    scheduled_day,
)
from orchestration.defs.days import counts_by_day, metadata_by_day
from orchestration.defs.keys import asset_options, rules_with_tables
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.rule_summary import summarize
from orchestration.defs.steps import repeat_result, run_step
from orchestration.defs.summary import Summary
from orchestration.defs.tables import group_of
from orchestration.retention.report import RuleReport
from orchestration.retention.rule import Rule
from orchestration.settings import Settings

_SECONDS_BETWEEN_PROGRESS = 10
_DRY_BACKFILL = (
    "Dagster lists a backfill that materializes nothing as failed. "
    "The job preview_rule counts a range of days without one."
)


def definitions(settings: Settings) -> dg.Definitions:
    rules = rules_with_tables(settings)
    return dg.Definitions.merge(
        *(_for_rule(settings, rule, table, place) for place, (rule, table) in enumerate(rules))
    )


def _for_rule(settings: Settings, rule: Rule, table: str, place: int) -> dg.Definitions:
    @dg.asset(
        # A rule depends on its table alone, or Dagster would warn that an earlier rule has not run.
        **asset_options(settings, rule.asset, group_of(rule), deps=[table]),
        description=rule.description,
        op_tags={"dagster/priority": -place},
        kinds=POSTGRES,
        partitions_def=dg.DailyPartitionsDefinition(
            start_date=str(settings.retention.first_day), timezone=settings.timezone, end_offset=1
        ),
        backfill_policy=dg.BackfillPolicy.single_run(),
        output_required=False,
    )
    def asset(
        context: dg.AssetExecutionContext, config: RunOptions, upkeep: UpkeepResource
    ) -> Iterator[Any]:
        yield from _apply(context, upkeep, rule, config)

    def today(context: dg.ScheduleEvaluationContext, _: UpkeepResource) -> dg.RunRequest:
        return dg.RunRequest(partition_key=str(scheduled_day(context, settings)))

    job = dg.define_asset_job(selection=[asset], **job_options(rule.job, rule.description))
    schedule = schedule_for(
        settings, job, "Takes all that has fallen due, as today's partition.", today
    )
    return dg.Definitions(assets=[asset], jobs=[job], schedules=[schedule])


def _apply(
    context: dg.AssetExecutionContext, resource: UpkeepResource, rule: Rule, options: RunOptions
) -> Iterator[Any]:
    settings, dry_run = resource.settings, options.dry_run
    days = days_of(context) or [settings.today()]
    is_finished = False

    def apply(upkeep: Upkeep) -> Summary:
        nonlocal is_finished
        report = upkeep.rules.run(
            rule.job,
            until=settings.day_bounds(days[0], days[-1])[1],
            limit=options.limit or None,
            dry_run=dry_run,
            progress=_progress(context),
        )
        if dry_run and "dagster/backfill" in context.run.tags:
            report.notes.append(_DRY_BACKFILL)
        summary = summarize(settings, rule, report, days, options.limit, dry_run=dry_run)
        is_finished = not dry_run and _show_days(context, report, summary, days)
        return summary

    summary = yield from run_step(
        context, resource, rule.job, apply, operator=options.operator, dry_run=dry_run
    )
    if is_finished:
        yield dg.MaterializeResult()
    elif summary:
        yield from _checks_all_the_same(context, resource, dry_run)


def _progress(context: dg.AssetExecutionContext) -> Callable[[RuleReport], None]:
    last = time.monotonic()

    def log(report: RuleReport) -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_BETWEEN_PROGRESS:
            last = time.monotonic()
            context.log.info(f"So far: {report.done:,} of {report.due:,}")

    return log


def _show_days(
    context: dg.AssetExecutionContext, report: RuleReport, summary: Summary, days: list[date]
) -> bool:
    """Give each day its counts, and return whether the step's output may materialize them all."""
    by_day = counts_by_day(report, days)
    # Otherwise a row that is due and not done has stopped being due in the meantime.
    left_rows = summary.counts["beyond_limit"] or report.locked or report.refused
    unfinished = {day for day, counts in by_day.items() if left_rows and counts.left}
    is_finished = not (unfinished or summary.failure)
    of_run = summary.metadata if len(days) == 1 else {}
    has_days = context.has_partition_key or context.has_partition_key_range
    for day, counts in metadata_by_day(context, by_day).items():
        metadata = of_run | counts
        if is_finished:
            context.add_asset_metadata(metadata, partition_key=str(day) if has_days else None)
        else:
            is_open = day in unfinished or summary.failure
            event = dg.AssetObservation if is_open else dg.AssetMaterialization
            context.log_event(event(context.asset_key, metadata=metadata, partition=str(day)))
    return is_finished


def _checks_all_the_same(
    context: dg.AssetExecutionContext, resource: UpkeepResource, dry_run: bool
) -> Iterator[dg.ExpectationResult | dg.AssetCheckEvaluation]:
    """Without an output Dagster skips the asset's checks, and a red one would show as skipped."""
    specs = check_specs(resource.settings)
    keys = {spec.key for spec in specs if spec.asset_key == context.asset_key}
    for result in (yield from run_checks(context, resource, keys, dry_run=dry_run)):
        yield dg.AssetCheckEvaluation(
            context.asset_key,
            str(result.check_name),
            result.passed,
            result.metadata,
            severity=result.severity,
            description=result.description,
        )
    repeat_result(context)
