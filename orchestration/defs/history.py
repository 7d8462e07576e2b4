"""The job `prune_history`, which bounds Upkeep's tables and its runs in Dagster's history."""

from collections.abc import Iterator
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import dagster as dg

from orchestration.common.wording import counted
from orchestration.core import Upkeep
from orchestration.defs.conventions import (
    IDLE_TAG,
    OperatorConfig,
    is_tagged,
    job_options,
    schedule_for,
)
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.steps import StepEvents, run_op
from orchestration.defs.summary import Summary
from orchestration.settings import Settings
from orchestration.settings.jobs import HELPER_JOBS, JOB_TAG, QUEUE_SENSORS

JOB = "prune_history"
_FREQUENT_JOBS = ("retry_dispatches", "reprocess_orders", "deliver_outbox", "send_alert")


def definitions(settings: Settings) -> dg.Definitions:
    @dg.op(out=dg.Out(dg.Nothing), description="Deletes what has outlived its period in [history].")
    def delete_old_history(
        context: dg.OpExecutionContext, config: OperatorConfig, upkeep: UpkeepResource
    ) -> StepEvents:
        def prune(core: Upkeep) -> Summary:
            rows = core.jobs.runs.prune()
            runs = prune_runs(context.instance, core.settings, datetime.now(UTC))
            return Summary(
                f"Pruned {counted(sum(rows.values()), 'row')} and {counted(runs, 'run')}.",
                {**rows, "dagster_runs": runs},
                in_force=core.settings.history.model_dump(mode="json"),
            )

        yield from run_op(context, upkeep, JOB, prune, operator=config.operator)

    @dg.job(**job_options(JOB, "Bounds Upkeep's own tables and its runs in Dagster's history."))
    def job() -> None:
        delete_old_history()

    return dg.Definitions(
        jobs=[job], schedules=[schedule_for(settings, job, "Prunes each morning.")]
    )


def prune_runs(instance: dg.DagsterInstance, settings: Settings, now: datetime) -> int:
    """Only runs with Upkeep's tag: the instance may be shared with other projects."""

    def older(than: datetime, jobs: list[str], **tags: str) -> Iterator[dg.RunRecord]:
        wanted = dg.RunsFilter(tags={JOB_TAG: jobs, **tags}, created_before=than)
        cursor = None
        while records := instance.get_run_records(wanted, limit=500, cursor=cursor):
            yield from records
            cursor = records[-1].dagster_run.run_id

    def is_uneventful(record: dg.RunRecord) -> bool:
        return record.dagster_run.is_success and is_tagged(record.dagster_run, IDLE_TAG)

    recent = now - settings.history.idle_runs
    jobs = [*settings.job_names, *HELPER_JOBS]
    doomed = {each.dagster_run.run_id for each in older(now - settings.history.runs, jobs)}
    delivered = older(now - settings.history.delivery_runs, list(QUEUE_SENSORS))
    doomed |= {each.dagster_run.run_id for each in delivered}
    idle = older(recent, list(_FREQUENT_JOBS), **{IDLE_TAG: "true"})
    doomed |= {each.dagster_run.run_id for each in idle if is_uneventful(each)}
    days_seen: set[date] = set()
    for record in older(recent, ["check_compliance"]):  # newest first
        day = record.create_timestamp.astimezone(ZoneInfo(settings.timezone)).date()
        if day in days_seen and is_uneventful(record):
            doomed.add(record.dagster_run.run_id)
        days_seen.add(day)
    for run_id in doomed:
        instance.compute_log_manager.delete_logs(prefix=[run_id])
        instance.delete_run(run_id)
    return len(doomed)
