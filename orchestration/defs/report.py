"""The asset `compliance_report` and its job `report_compliance`."""

from collections.abc import Iterator
from datetime import date, timedelta

import dagster as dg

from orchestration.audit import Actor
from orchestration.audit.chain import seal, verify
from orchestration.database import Database
from orchestration.defs.conventions import (
    OperatorConfig,
    asset_key,
    job_options,
    schedule_for,
    scheduled_day,
)
from orchestration.defs.operations import perform
from orchestration.defs.summary import Summary
from orchestration.errors import UsageError
from orchestration.local.storage import noted_heads
from orchestration.settings import Settings

JOB = "report_compliance"
_ABOUT = "Each day's evidence: what was due, done, late, held and refused, as a page and as CSV."


def definitions(settings: Settings) -> dg.Definitions:
    @dg.asset(
        key=asset_key("compliance_report"),
        description=_ABOUT,
        deps=[asset_key("audit_trail")],
        group_name="evidence",
        kinds={"pandas"},
        partitions_def=dg.DailyPartitionsDefinition(
            start_date=str(settings.retention.first_day), timezone=settings.timezone
        ),
        backfill_policy=dg.BackfillPolicy.single_run(),
        output_required=False,
    )
    def compliance_report(
        context: dg.AssetExecutionContext, config: OperatorConfig
    ) -> Iterator[dg.MaterializeResult[None]]:
        def duty(database: Database, _: Actor) -> Summary:
            if not (context.has_partition_key or context.has_partition_key_range):
                raise UsageError("choose the partition, or partitions, to report on")
            days = [date.fromisoformat(key) for key in context.partition_keys]
            return _write(database, settings, context.instance, days)

        if done := perform(context, settings, JOB, duty, operator=config.operator):
            yield dg.MaterializeResult(metadata=done)

    def yesterday(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return dg.RunRequest(
            partition_key=str(scheduled_day(context, settings) - timedelta(days=1))
        )

    job = dg.define_asset_job(selection=[compliance_report], **job_options(JOB, _ABOUT))
    schedule = schedule_for(settings, job, "Reports on the day before.", yesterday)
    return dg.Definitions(assets=[compliance_report], jobs=[job], schedules=[schedule])


def _write(
    database: Database, settings: Settings, instance: dg.DagsterInstance, days: list[date]
) -> Summary:
    # These import pandas, which no other run should pay for.
    from orchestration.audit.export import write_report
    from orchestration.audit.report import FIGURES, build_report

    seal(database)
    chain, folder = verify(database, noted_heads(instance)), settings.home / "reports"
    for day in days:
        with database.transaction(read_only=True) as tx:
            write_report(build_report(tx, settings, day, day), chain, settings, folder)
    with database.transaction(read_only=True) as tx:
        whole = build_report(tx, settings, days[0], days[-1]).days
    whole["days_without_run"] = whole.state == "did not run"
    by_duty = whole.groupby("job", sort=False)[[*FIGURES, "days_without_run"]].sum()
    return Summary(
        f"Wrote the reports for {days[0]} to {days[-1]} into {folder}.",
        {f"total_{name}": int(total) for name, total in by_duty.sum().items()},
        {
            "duties": [
                {str(k): v for k, v in row.items()}
                for row in by_duty.reset_index().to_dict("records")
            ]
        },
    )
