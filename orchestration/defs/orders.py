"""The job `reprocess_orders`, its asset and its schedule."""

from collections import Counter
from contextlib import suppress
from functools import partial

import dagster as dg
import psycopg

from orchestration.audit import Actor
from orchestration.common.errors import NotApplicableError, UpkeepError
from orchestration.common.wording import counted
from orchestration.core import Upkeep
from orchestration.defs.conventions import RunOptions, job_options, schedule_for
from orchestration.defs.keys import asset_options
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.steps import StepEvents, run_op
from orchestration.defs.summary import Summary
from orchestration.settings import Settings

JOB = "reprocess_orders"
_SECONDS_TO_LOOK = 20  # a tick has 60
_WOULD = {"restarted": "would_restart", "moved_to_dlq": "would_move_to_dlq"}


def definitions(settings: Settings) -> dg.Definitions:
    orders = dg.AssetSpec(
        **asset_options(settings, "reprocessed_orders", "orders"),
        description="Failed orders that Upkeep restarts or gives up. Each run reports here.",
    )

    @dg.op(
        out=dg.Out(dg.Nothing),
        description="Restarts each failed order, or moves it to the dead letter queue.",
    )
    def restart_failed_orders(
        context: dg.OpExecutionContext, config: RunOptions, upkeep: UpkeepResource
    ) -> StepEvents:
        yield from run_op(
            context,
            upkeep,
            JOB,
            partial(_reprocess, config),
            operator=config.operator,
            dry_run=config.dry_run,
            observes=orders.key,
        )

    most = counted(settings.orders.max_retries, "time")
    about = f"Gives each failed order a new fulfilment workflow, up to {most}."

    @dg.job(**job_options(JOB, about))
    def job() -> None:
        restart_failed_orders()

    schedule = schedule_for(settings, job, "Launches a run if some order needs one.", _tick)
    return dg.Definitions(assets=[orders], jobs=[job], schedules=[schedule])


def _tick(_: dg.ScheduleEvaluationContext, resource: UpkeepResource) -> dg.RunRequest:
    has_work = True  # if the question cannot be asked, the run fails with the reason, and alerts
    with suppress(psycopg.Error, UpkeepError), resource.open(Actor(JOB)) as upkeep:
        has_work = upkeep.jobs.reprocessing.has_work(_SECONDS_TO_LOOK)
    if not has_work:
        raise NotApplicableError("No order needs anything.")
    return dg.RunRequest()


def _reprocess(options: RunOptions, upkeep: Upkeep) -> Summary:
    results = upkeep.jobs.reprocessing.run(limit=options.limit or None, dry_run=options.dry_run)
    counts = Counter(each.result for each in results)
    skipped_last = sorted(results, key=lambda each: each.result == "skipped")
    errors = [f"{each.order_id}: {each.reason}" for each in results if each.result == "error"]
    dry_run, would_be = ("Dry run of ", "would be ") if options.dry_run else ("", "")
    return Summary(
        f"{dry_run}{counted(len(results), 'order')}: {counts['restarted']} {would_be}restarted, "
        f"{counts['movedToDlq']} {would_be}moved to the dead letter queue, "
        f"{counts['skipped']} skipped, {len(errors)} with an error.",
        {
            "restarted": counts["restarted"],
            "moved_to_dlq": counts["movedToDlq"],
            "skipped": counts["skipped"],
            "errors": len(errors),
        },
        {"orders": [each.model_dump() for each in skipped_last]},
        in_force=upkeep.settings.orders.in_force,
        labels=_WOULD if options.dry_run else {},
        failure=f"{counted(len(errors), 'order')} had an error. {errors[0]}" if errors else None,
        idle=all(each.result == "skipped" and not each.tidied_up for each in results),
    )
