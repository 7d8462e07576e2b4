"""The job `preview_rule`: a rule's dry run, which no asset, check or backfill takes note of."""

from datetime import date, timedelta

import dagster as dg
from pydantic import Field

from orchestration.common.errors import UsageError
from orchestration.core import Upkeep
from orchestration.defs.conventions import job_options
from orchestration.defs.keys import rules_with_tables
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.rule_summary import summarize
from orchestration.defs.steps import StepEvents, run_op, tag_result
from orchestration.defs.summary import Summary
from orchestration.settings import Settings
from orchestration.settings.values import suggestion

JOB = "preview_rule"


class PreviewOptions(dg.Config):
    rule: str = Field(description="The rule's job, such as pseudonymize_leads.")
    first_day: str = Field("", description="YYYY-MM-DD. Counts each day from this one on.")
    last_day: str = Field("", description="YYYY-MM-DD. Default: today.")
    limit: int = Field(0, ge=0, description="Take at most this many rows. 0 takes all.")


def definitions(settings: Settings) -> dg.Definitions:
    rules = {rule.job: rule for rule, _ in rules_with_tables(settings)}
    about = "Says what a rule would change, on one day or over many. It changes nothing."

    @dg.op(out=dg.Out(dg.Nothing), description=about)
    def count_due_rows(
        context: dg.OpExecutionContext, config: PreviewOptions, upkeep: UpkeepResource
    ) -> StepEvents:
        if not (rule := rules.get(config.rule)):
            reason = f"there is no rule {config.rule}; {suggestion(config.rule, rules)}"
            tag_result(context.instance, context.run, f"Failed: {reason}")
            raise dg.Failure(reason)

        def preview(core: Upkeep) -> Summary:
            days = _days(config, core.settings)
            _, until = core.settings.day_bounds(days[0], days[-1])
            report = core.rules.run(rule.job, until=until, limit=config.limit or None, dry_run=True)
            return summarize(core.settings, rule, report, days, config.limit, dry_run=True)

        yield from run_op(context, upkeep, rule.job, preview, dry_run=True)

    @dg.job(**job_options(JOB, about))
    def job() -> None:
        count_due_rows()

    return dg.Definitions(jobs=[job])


def _days(given: PreviewOptions, settings: Settings) -> list[date]:
    try:
        last = date.fromisoformat(given.last_day) if given.last_day else settings.today()
        first = date.fromisoformat(given.first_day) if given.first_day else last
    except ValueError:
        raise UsageError("write first_day and last_day as YYYY-MM-DD") from None
    earliest, today = settings.retention.first_day, settings.today()
    if not earliest <= first <= last <= today:
        raise UsageError(f"first_day and last_day must be in order, from {earliest} to {today}")
    return [first + timedelta(days) for days in range((last - first).days + 1)]
