"""The asset checks, and the hourly job `check_compliance`."""

from collections.abc import Collection, Generator, Iterator
from typing import Any

import dagster as dg

from orchestration.audit.checks import Check, Finding
from orchestration.common.errors import UpkeepError
from orchestration.common.wording import listed
from orchestration.core import Upkeep
from orchestration.defs.conventions import POSTGRES, OperatorConfig, job_options, schedule_for
from orchestration.defs.keys import asset_key, asset_options, rules_with_tables
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.steps import Context, add_to_result, console_link, repeat_result, run_step
from orchestration.defs.summary import Summary
from orchestration.health.checks import all_checks
from orchestration.settings import Settings

JOB = "check_compliance"
_OP = "compliance_checks"


def definitions(settings: Settings) -> dg.Definitions:
    about = "Looks for overdue rows, leftover personal data and a broken audit chain."

    @dg.multi_asset_check(specs=check_specs(settings), can_subset=True, description=about)
    def compliance_checks(
        context: dg.AssetCheckExecutionContext, config: OperatorConfig, upkeep: UpkeepResource
    ) -> Iterator[Any]:
        keys = context.selected_asset_check_keys
        yield from (yield from run_checks(context, upkeep, keys, operator=config.operator))
        repeat_result(context)

    destroying = [rule.asset for rule, _ in rules_with_tables(settings) if rule.destroys]
    trail = dg.AssetSpec(
        **asset_options(settings, "audit_trail", "evidence", deps=destroying),
        description="The hash-chained record of every change, with holds and erasures.",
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


def check_specs(settings: Settings) -> list[dg.AssetCheckSpec]:
    descriptions = {_key(settings, check): check.description for check in all_checks(settings)}
    return [
        dg.AssetCheckSpec(key.name, asset=key.asset_key, description=text)
        for key, text in descriptions.items()
    ]


def run_checks(
    context: Context,
    resource: UpkeepResource,
    keys: Collection[dg.AssetCheckKey],
    *,
    operator: str = "",
    dry_run: bool = False,
) -> Generator[dg.ExpectationResult, None, list[dg.AssetCheckResult]]:
    """A check with nothing to look at gives no result, and so shows as skipped, not as green."""
    is_hourly = context.job_def.name == JOB
    # Launched from an asset's page, the checks may be all that the run does.
    is_whole_job = is_hourly or all(
        op.name == _OP for op in context.job_def.graph.iterate_op_defs()
    )
    results: list[dg.AssetCheckResult] = []

    def check(upkeep: Upkeep) -> Summary:
        chosen = [
            each for each in all_checks(upkeep.settings) if _key(upkeep.settings, each) in keys
        ]
        findings, skipped = upkeep.jobs.checks.run(chosen, dry_run=dry_run)
        results.extend(_result(upkeep.settings, *each) for each in findings.items())
        if is_hourly:
            try:
                upkeep.jobs.checks.call_heartbeat()
            except UpkeepError as error:
                context.log.warning(str(error))
        return _summary(results, skipped)

    yield from run_step(
        context, resource, JOB, check, operator=operator, dry_run=dry_run, is_whole_job=is_whole_job
    )
    if not is_whole_job and (red := _red(results)):
        add_to_result(context, red)
    return results


def _key(settings: Settings, check: Check) -> dg.AssetCheckKey:
    return dg.AssetCheckKey(asset_key(settings, check.asset), check.name_on_asset or check.name)


def _result(settings: Settings, check: Check, found: Finding) -> dg.AssetCheckResult:
    link = console_link(settings, f"/checks#{check.name}")
    return dg.AssetCheckResult(
        asset_key=asset_key(settings, check.asset),
        check_name=check.name_on_asset or check.name,
        passed=found.passed,
        severity=dg.AssetCheckSeverity(check.severity),
        description=found.error and f"It could not look: {found.error}",
        metadata={
            "count": found.count,
            "ids": listed(found.ids, len(found.ids), total=found.count),
            "on_hold": found.held,
            **link,
        },
    )


def _red(results: list[dg.AssetCheckResult]) -> str:
    failed = (each for each in results if not each.passed)
    names = [str(each.check_name) for each in failed if each.severity.value == "ERROR"]
    return f"Red: {listed(names, 3)}." if names else ""


def _summary(results: list[dg.AssetCheckResult], skipped: dict[str, str]) -> Summary:
    failed = [
        {
            "check": result.check_name,
            "severity": result.severity.value,
            "count": result.metadata["count"].value,
            "found": result.description or result.metadata["ids"].value,
        }
        for result in results
        if not result.passed
    ]
    errors = sum(each["severity"] == "ERROR" for each in failed)
    counts = {
        "checks_passed": len(results) - len(failed),
        "checks_warned": len(failed) - errors,
        "checks_failed": errors,
    }
    return Summary(
        "Checks: {} passed, {} warned, {} failed.".format(*counts.values())
        + (f" {_red(results)}" if errors else ""),
        counts,
        {
            "failed_checks": failed,
            "skipped_checks": [{"check": name, "reason": why} for name, why in skipped.items()],
        },
        idle=not errors,
    )
