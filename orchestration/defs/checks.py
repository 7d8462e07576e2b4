"""The asset checks, and the hourly job `check_compliance`."""

from collections.abc import Iterator

import dagster as dg

from orchestration.audit import Actor
from orchestration.database import Database
from orchestration.defs.conventions import (
    JOB_TAG,
    POSTGRES,
    asset_key,
    job_options,
    schedule_for,
)
from orchestration.defs.operations import perform
from orchestration.defs.summary import Summary
from orchestration.errors import UpkeepError
from orchestration.health.checks import Check, Finding, all_checks, run_checks
from orchestration.local.storage import noted_heads
from orchestration.notifications.direct import call_heartbeat
from orchestration.retention.rules import all_rules
from orchestration.settings import Settings

JOB = "check_compliance"


def definitions(settings: Settings) -> dg.Definitions:
    checks = {dg.AssetCheckKey(asset_key(c.asset), c.name): c for c in all_checks(settings)}
    specs = [
        dg.AssetCheckSpec(key.name, asset=key.asset_key, description=check.description)
        for key, check in checks.items()
    ]

    about = "Looks for overdue rows, leftover personal data and a broken audit chain."

    @dg.multi_asset_check(specs=specs, can_subset=True, description=about)
    def compliance_checks(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        chosen = [
            check for key, check in checks.items() if key in context.selected_asset_check_keys
        ]
        is_hourly = context.run.tags.get(JOB_TAG) == JOB
        findings: dict[Check, Finding] = {}

        def duty(database: Database, actor: Actor) -> Summary:
            found, skipped = run_checks(
                database, settings, actor, chosen, lambda: noted_heads(context.instance)
            )
            findings.update(found)
            if is_hourly:
                try:
                    call_heartbeat(settings)
                except UpkeepError as error:
                    context.log.warning(str(error))
            return _summary(found, skipped)

        perform(context, settings, JOB, duty, is_whole_job=is_hourly)
        # A check with nothing to look at gives no result, and so shows as skipped, not as green.
        yield from (_result(check, found) for check, found in findings.items())

    trail = dg.AssetSpec(
        asset_key("audit_trail"),
        description="The hash-chained record of every change, with holds and erasures.",
        deps=[asset_key(rule.asset) for rule in all_rules(settings).values() if rule.destroys],
        group_name="evidence",
        kinds=POSTGRES,
    )
    job = dg.define_asset_job(
        selection=dg.AssetSelection.checks(compliance_checks),
        **job_options(JOB, "Runs every check. It changes no application data.", most_seconds=3600),
    )
    schedule = schedule_for(settings, job, "Checks by itself, so that a stopped job turns red.")
    return dg.Definitions(
        assets=[trail], asset_checks=[compliance_checks], jobs=[job], schedules=[schedule]
    )


def _result(check: Check, found: Finding) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=asset_key(check.asset),
        check_name=check.name,
        passed=found.passed,
        severity=dg.AssetCheckSeverity(check.severity),
        description=found.error and f"It could not look: {found.error}",
        metadata={"count": found.count, "ids": ", ".join(found.ids), "on_hold": found.held},
    )


def _summary(findings: dict[Check, Finding], skipped: dict[str, str]) -> Summary:
    failed = [
        {
            "check": check.name,
            "severity": check.severity,
            "count": found.count,
            "found": found.error or ", ".join(found.ids),
        }
        for check, found in findings.items()
        if not found.passed
    ]
    errors = sum(each["severity"] == "ERROR" for each in failed)
    counts = {
        "checks_passed": len(findings) - len(failed),
        "checks_warned": len(failed) - errors,
        "checks_failed": errors,
    }
    return Summary(
        "Checks: {} passed, {} warned, {} failed.".format(*counts.values()),
        counts,
        {
            "failed_checks": failed,
            "skipped_checks": [{"check": name, "reason": why} for name, why in skipped.items()],
        },
        idle=not errors,
    )
