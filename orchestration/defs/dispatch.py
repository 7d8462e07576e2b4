"""The job `retry_dispatches`, its schedule and its sensors."""

from collections.abc import Collection

import dagster as dg

from orchestration.audit import Actor
from orchestration.database import Database, Transaction
from orchestration.defs.conventions import (
    POSTGRES,
    RunOptions,
    asset_key,
    job_options,
    schedule_for,
)
from orchestration.defs.operations import perform
from orchestration.defs.sensors import Tick, launching, watching
from orchestration.defs.summary import Summary, by_group, totals
from orchestration.dispatch import backlog
from orchestration.dispatch.bursts import alert_on_burst
from orchestration.dispatch.dead import settle
from orchestration.dispatch.model import Tally
from orchestration.dispatch.source import JOB, Source
from orchestration.dispatch.sweep import sweep
from orchestration.settings import Settings

_OUTCOMES = ("delivered", "failed", "dead_lettered", "probe_failed", "late", "recovered")
_ERRORS = dg.AssetSpec(
    asset_key("dispatch_errors"),
    description="The application's failed webhook dispatches. Each sweep reports its counts here.",
    group_name="dispatches",
    kinds=POSTGRES,
)


def definitions(settings: Settings) -> dg.Definitions:
    @dg.op(
        out=dg.Out(dg.Nothing),
        description="Sends the due dispatches again, and dead-letters the hopeless ones.",
    )
    def sweep_dispatches(context: dg.OpExecutionContext, config: RunOptions) -> None:
        def duty(database: Database, actor: Actor) -> Summary:
            with database.transaction(read_only=True) as tx:
                source = Source.checked(tx, settings)
                if config.dry_run:
                    return _preview(tx, source, config.limit)
            tally = settle(database, source, actor) + sweep(
                database,
                source,
                actor,
                limit=config.limit or None,
                progress=lambda so_far: context.log.info(f"So far: {_words(so_far)}"),
            )
            return _summary(tally, settings)

        if done := perform(
            context, settings, JOB, duty, operator=config.operator, dry_run=config.dry_run
        ):
            context.log_event(dg.AssetObservation(_ERRORS.key, metadata=done))

    longest = settings.dispatch.time_budget + settings.dispatch.timeout
    about = "Retries failed webhook dispatches until the backlog is drained."

    @dg.job(**job_options(JOB, about, most_seconds=longest.total_seconds() + 1800))
    def job() -> None:
        sweep_dispatches()

    def demand(tx: Transaction) -> tuple[int, Collection[str]]:
        sweeps = backlog.live_sweeps(tx)
        at_work = sum(each.taking_work for each in sweeps)
        if at_work >= settings.dispatch.max_sweeps:
            return 0, ()
        needed = backlog.sweeps_needed(tx, Source.find(tx, settings))
        return needed - at_work, [each.run_id for each in sweeps]

    def look_for_burst(_: dg.SensorEvaluationContext, tx: Transaction) -> Tick:
        failures = alert_on_burst(tx, Source.find(tx, settings))
        return dg.SkipReason(f"Alerted on {failures} failures." if failures else "No new burst.")

    return dg.Definitions(
        assets=[_ERRORS],
        jobs=[job],
        schedules=[schedule_for(settings, job, "Sweeps even if the sensor is stopped.")],
        sensors=[
            launching(
                settings, "dispatches_due", "Launches a sweep when a row is due.", job, demand
            ),
            watching(
                settings,
                "dispatch_failure_bursts",
                "Alerts, once an hour, when many dispatches have failed within an hour.",
                look_for_burst,
                duty=JOB,
                seconds=60,
            ),
        ],
    )


def _words(tally: Tally) -> str:
    told = [f"{n} {name.replace('_', ' ')}" for name, n in totals(tally, _OUTCOMES).items() if n]
    return ", ".join(told) or "nothing to do"


def _summary(tally: Tally, settings: Settings) -> Summary:
    return Summary(
        f"Dispatches: {_words(tally)}.",
        totals(tally, _OUTCOMES),
        {"by_target": by_group(tally, _OUTCOMES, "target")},
        in_force=settings.dispatch.in_force,
        idle=not tally,
    )


def _preview(tx: Transaction, source: Source, limit: int) -> Summary:
    targets = backlog.preview(tx, source)
    due, spent = sum(each.due for each in targets), sum(each.spent for each in targets)
    return Summary(
        f"Dry run: would send {min(due, limit or due)} dispatches and make {spent} dead letters.",
        {"due": due, "to_dead_letter": spent},
        {"by_target": [vars(each) for each in targets]},
        {"ids": backlog.due_ids(tx, source, min(limit or 1000, 1000))},
    )
