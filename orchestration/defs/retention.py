"""One factory makes each rule's asset, job and schedule."""

import time
from collections.abc import Iterator
from datetime import date, timedelta

import dagster as dg

from orchestration.audit import Actor
from orchestration.database import Database
from orchestration.defs.conventions import (
    POSTGRES,
    RunOptions,
    asset_key,
    is_automatic,
    job_options,
    schedule_for,
    scheduled_day,
)
from orchestration.defs.operations import perform
from orchestration.defs.summary import Summary
from orchestration.retention.erasure import complete_waiting
from orchestration.retention.rule import Rule
from orchestration.retention.rules import all_rules
from orchestration.retention.runner import Report, run_rule
from orchestration.settings import Settings

_SECONDS_BETWEEN_PROGRESS = 10


def definitions(settings: Settings) -> dg.Definitions:
    rules = all_rules(settings).values()
    defined = {
        asset_key(name) for name in ("dispatch_errors", "outbox", "dead_letters", "audit_trail")
    }
    defined |= {asset_key(rule.asset) for rule in rules}
    sources = {
        asset_key(rule.follows): dg.AssetSpec(
            asset_key(rule.follows),
            description=f"The application's table {rule.table.label}.",
            group_name=_group(rule),
            kinds=POSTGRES,
        )
        for rule in reversed(rules)  # so that a built-in rule's group wins for a shared table
        if asset_key(rule.follows) not in defined
    }
    return dg.Definitions.merge(
        dg.Definitions(assets=sources.values()), *(_for_rule(settings, rule) for rule in rules)
    )


def _for_rule(settings: Settings, rule: Rule) -> dg.Definitions:
    freshness = dg.FreshnessPolicy.time_window(
        fail_window=max(settings.checks.nightly_slack, timedelta(minutes=1))
    )

    @dg.asset(
        key=asset_key(rule.asset),
        description=rule.description,
        deps=[asset_key(rule.follows)],
        group_name=_group(rule),
        kinds=POSTGRES,
        partitions_def=dg.DailyPartitionsDefinition(
            start_date=str(settings.retention.first_day), timezone=settings.timezone, end_offset=1
        ),
        backfill_policy=dg.BackfillPolicy.single_run(),
        freshness_policy=freshness if is_automatic(settings, rule.job) else None,
        output_required=False,
    )
    def asset(
        context: dg.AssetExecutionContext, config: RunOptions
    ) -> Iterator[dg.MaterializeResult[None]]:
        def duty(database: Database, actor: Actor) -> Summary:
            return _apply(context, database, settings, actor, rule, config)

        if done := perform(
            context, settings, rule.job, duty, operator=config.operator, dry_run=config.dry_run
        ):
            yield dg.MaterializeResult(metadata=done)

    def today(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return dg.RunRequest(partition_key=str(scheduled_day(context, settings)))

    job = dg.define_asset_job(selection=[asset], **job_options(rule.job, rule.description))
    schedule = schedule_for(
        settings, job, "Takes all that has fallen due, as today's partition.", today
    )
    return dg.Definitions(assets=[asset], jobs=[job], schedules=[schedule])


def _group(rule: Rule) -> str:
    return {"tables.leads": "leads", "tables.import_jobs": "imports"}.get(
        rule.table.setting, "own_rules"
    )


def _apply(
    context: dg.AssetExecutionContext,
    database: Database,
    settings: Settings,
    actor: Actor,
    rule: Rule,
    options: RunOptions,
) -> Summary:
    # The launchpad lets a run start without a partition, which then means today.
    has_days = context.has_partition_key or context.has_partition_key_range
    last_day = date.fromisoformat(context.partition_key_range.end) if has_days else settings.today()
    last_progress = time.monotonic()

    def progress(report: Report) -> None:
        nonlocal last_progress
        if time.monotonic() - last_progress > _SECONDS_BETWEEN_PROGRESS:
            last_progress = time.monotonic()
            context.log.info(f"So far: {report.done} of {report.due} {rule.action}")

    report = run_rule(
        database,
        settings,
        rule,
        actor,
        until=settings.day_bounds(last_day, last_day)[1],
        limit=options.limit or None,
        dry_run=options.dry_run,
        progress=progress,
    )
    counts, refused = report.counts, dict(report.refusals)
    if rule.job == "pseudonymize_leads" and not options.dry_run:
        # A hold that ends by itself has no command to finish the erasures that waited for it.
        erasures = complete_waiting(database, settings, actor)
        counts["erased"] = len(erasures.erased)
        refused |= erasures.refused
    would = "dry run, would have " if options.dry_run else ""
    some = "; ".join(f"{key}: {why}" for key, why in list(refused.items())[:5])
    return Summary(
        f"LeadMaintenanceJob: {would}{rule.action} {report.done} rows of {rule.table.label}",
        counts,
        {
            "left_undone": [
                {"id": key, "reason": why} for key, why in (refused | report.waiting).items()
            ],
            "mails": [{"recipient": who, "mails": n} for who, n in report.mails.most_common(1000)],
        },
        {"cutoff": report.cutoff.isoformat(), "ids": report.ids},
        rule.in_force,
        failure=f"{max(report.refused, len(refused))} rows were refused. {some}"
        if refused
        else None,
    )
