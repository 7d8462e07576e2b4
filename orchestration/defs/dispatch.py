"""The job `retry_dispatches`, its schedule and its sensor."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import dagster as dg
import psycopg

from orchestration.common.errors import NotApplicableError, UpkeepError
from orchestration.common.redaction import one_line
from orchestration.common.wording import counted, listed
from orchestration.core import Upkeep
from orchestration.defs.conventions import RunOptions, job_options, schedule_for
from orchestration.defs.keys import asset_key
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.sensors import queue_sensor
from orchestration.defs.steps import StepEvents, is_launched_by_dagster, run_op
from orchestration.defs.summary import Summary, by_group, totals
from orchestration.settings import Settings

JOB = "retry_dispatches"
_MOST_IDS = 1000
# Each attempt ends in exactly one of these. A dead letter may follow one, or none.
_ATTEMPTS = {
    "delivered": "delivered",
    "failed": "failed",
    "path_failed": "failed at no cost",
    "probe_failed": "failed as a probe",
    "late": "overtaken by another change",
}
_OUTCOMES = (*_ATTEMPTS, "dead_lettered", "recovered")


def definitions(settings: Settings) -> dg.Definitions:
    @dg.op(
        out=dg.Out(dg.Nothing),
        description="Sends the due dispatches again, and dead-letters those that cannot go.",
    )
    def sweep_dispatches(
        context: dg.OpExecutionContext, config: RunOptions, upkeep: UpkeepResource
    ) -> StepEvents:
        def sweep(core: Upkeep) -> Summary:
            if config.dry_run:
                return _preview(core, config.limit)
            tally = core.jobs.sweeps.run(
                limit=config.limit or None,
                linger=is_launched_by_dagster(context.run),
                progress=lambda so_far: context.log.info(f"So far: {_words(so_far, {})}"),
            )
            return _summary(tally, core.jobs.sweeps.rows_held_back(), core.settings)

        yield from run_op(
            context,
            upkeep,
            JOB,
            sweep,
            operator=config.operator,
            dry_run=config.dry_run,
            observes=asset_key(settings, "dispatch_errors"),
        )

    longest = settings.dispatch.time_budget + settings.dispatch.timeout
    about = "Retries failed webhook dispatches until the backlog is drained."

    @dg.job(**job_options(JOB, about, most_seconds=longest.total_seconds() + 1800))
    def job() -> None:
        sweep_dispatches()

    sensor = queue_sensor(
        settings,
        "dispatches_due",
        "Launches a sweep when a row is due.",
        job,
        lambda upkeep: upkeep.jobs.sweeps.wanted(),
    )
    schedule = schedule_for(
        settings, job, "Sweeps even if the sensor is stopped.", _unless_sweeping
    )
    return dg.Definitions(jobs=[job], schedules=[schedule], sensors=[sensor])


def _unless_sweeping(_: dg.ScheduleEvaluationContext, upkeep: UpkeepResource) -> dg.RunRequest:
    is_sweeping = False
    # The run names any problem, and its failure alerts.
    with suppress(psycopg.Error, UpkeepError), Upkeep(upkeep.settings, actor=JOB) as core:
        is_sweeping = core.jobs.sweeps.is_sweeping()
    if is_sweeping:
        raise NotApplicableError("A sweep is at work.")
    return dg.RunRequest()


def _words(tally: Counter[tuple[str, str]], held_back: Mapping[str, int]) -> str:
    counts = totals(tally, _OUTCOMES)
    attempts = sum(counts[name] for name in _ATTEMPTS)
    ends = ", ".join(f"{counts[name]:,} {word}" for name, word in _ATTEMPTS.items() if counts[name])
    sentences = {
        f"{counted(attempts, 'attempt')}: {ends}.": attempts,
        f"Opened {counted(counts['dead_lettered'], 'dead letter')}.": counts["dead_lettered"],
        f"Closed {counted(counts['recovered'], 'dead letter')}.": counts["recovered"],
        f"Paused, with {counted(sum(held_back.values()), 'row')} waiting: "
        f"{listed(list(map(one_line, held_back)), most=5)}.": len(held_back),
    }
    return " ".join(text for text, count in sentences.items() if count) or "No dispatch was due."


def _summary(
    tally: Counter[tuple[str, str]], held_back: Mapping[str, int], settings: Settings
) -> Summary:
    counts = totals(tally, _OUTCOMES)
    return Summary(
        _words(tally, held_back),
        {
            "attempts": sum(counts[name] for name in _ATTEMPTS),
            **counts,
            "paused": sum(held_back.values()),
        },
        {"by_target": by_group(tally, _OUTCOMES, "target")},
        in_force=settings.dispatch.in_force,
        idle=not tally,
    )


def _preview(upkeep: Upkeep, limit: int) -> Summary:
    found = upkeep.jobs.sweeps.preview(min(limit or _MOST_IDS, _MOST_IDS))
    sent = counted(min(found.due, limit or found.due), "dispatch", "dispatches")
    return Summary(
        f"Dry run: would send {sent} and open {counted(found.to_dead_letter, 'dead letter')}.",
        {"due": found.due, "to_dead_letter": found.to_dead_letter},
        {"by_target": list(map(vars, found.by_target))},
        {"ids": found.ids},
        totals={"ids": min(found.due, limit or found.due)},
    )
