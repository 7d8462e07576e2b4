"""The job `reprocess_orders` and its schedule."""

from collections import Counter
from contextlib import suppress

import dagster as dg
import psycopg

from orchestration.audit import Actor
from orchestration.database import Database
from orchestration.defs.conventions import RunOptions, job_options, schedule_for
from orchestration.defs.operations import perform
from orchestration.defs.summary import Summary
from orchestration.errors import NotApplicableError, UsageError
from orchestration.local.databases import application_database
from orchestration.orders.backend import open_backend
from orchestration.orders.reprocessing import JOB, OrderResult, has_work, reprocess
from orchestration.settings import Settings

_SECONDS_TO_LOOK = 20  # a tick has 60
_MOST_RESULTS = 1000


def definitions(settings: Settings) -> dg.Definitions:
    @dg.op(
        out=dg.Out(dg.Nothing),
        description="Restarts each failed order, or moves it to the dead letter queue.",
    )
    def restart_failed_orders(context: dg.OpExecutionContext, config: RunOptions) -> None:
        def duty(database: Database, actor: Actor) -> Summary:
            with open_backend(database, settings, actor) as backend:
                results = reprocess(backend, limit=config.limit or None, dry_run=config.dry_run)
            return _summary(results, settings, config.dry_run)

        perform(context, settings, JOB, duty, operator=config.operator, dry_run=config.dry_run)

    most = settings.orders.max_retries
    about = f"Gives each failed order a new fulfilment workflow, up to {most} times."

    @dg.job(**job_options(JOB, about))
    def job() -> None:
        restart_failed_orders()

    def tick(_: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        # If the question cannot be asked, the run fails with the reason, and that alerts.
        with (
            suppress(psycopg.Error, UsageError),
            application_database(settings) as database,
            open_backend(database, settings, Actor(JOB)) as backend,
        ):
            if not has_work(backend, _SECONDS_TO_LOOK):
                raise NotApplicableError("No order needs anything.")
        return dg.RunRequest()

    schedule = schedule_for(settings, job, "Launches a run if some order needs one.", tick)
    return dg.Definitions(jobs=[job], schedules=[schedule])


def _summary(results: list[OrderResult], settings: Settings, dry_run: bool) -> Summary:
    counts = Counter(each.result for each in results)
    telling_first = sorted(results, key=lambda each: each.result == "skipped")[:_MOST_RESULTS]
    errors = [f"{each.order_id}: {each.reason}" for each in results if each.result == "error"]
    return Summary(
        f"{'Dry run' if dry_run else 'Orders'}: {counts['restarted']} restarted, "
        f"{counts['movedToDlq']} moved to the dead letter queue, {counts['skipped']} skipped.",
        {
            "restarted": counts["restarted"],
            "moved_to_dlq": counts["movedToDlq"],
            "skipped": counts["skipped"],
            "errors": counts["error"],
        },
        {"orders": [each.model_dump() for each in telling_first]},
        in_force=settings.orders.in_force,
        failure=f"{len(errors)} orders had an error. {errors[0]}" if errors else None,
        idle=all(each.result == "skipped" and not each.tidied_up for each in results),
    )
