"""A rule's report, in words and counts."""

from datetime import date

from orchestration.common.wording import counted
from orchestration.defs.days import counts_by_day
from orchestration.defs.summary import Summary, TableRows
from orchestration.retention.report import RuleReport
from orchestration.retention.rule import Rule
from orchestration.settings import Settings


def summarize(
    settings: Settings,
    rule: Rule,
    report: RuleReport,
    days: list[date],
    limit: int,
    *,
    dry_run: bool,
) -> Summary:
    beyond_limit = max(0, report.due - report.held_by_day.total() - limit) if limit else 0
    left_undone = report.refusals | report.waiting
    tables: dict[str, TableRows] = {
        "left_undone": [{"id": key, "reason": why} for key, why in left_undone.items()],
        "mails": [{"recipient": who, "mails": n} for who, n in report.mails.most_common()],
    }
    if len(days) > 1:
        done = "would_change" if dry_run else "done"
        tables["by_day"] = [
            {"day": str(day), "due": counts.due, done: counts.done, "held": counts.held}
            for day, counts in counts_by_day(report, days).items()
        ]
    # Log monitors look for this prefix on the built-in rules.
    prefix = rule.job if rule.job in settings.rules else "LeadMaintenanceJob"
    return Summary(
        _words(rule, report, beyond_limit, dry_run),
        report.counts | {"beyond_limit": beyond_limit},
        tables,
        {"cutoff": report.cutoff.isoformat(), "notes": report.notes, "ids": report.ids},
        in_force=rule.in_force,
        labels={"done": "would_change", "refused": "would_be_refused"} if dry_run else {},
        totals={"ids": report.done, "left_undone": report.held + report.locked + report.refused},
        log_prefix=f"{prefix}: ",
        failure=None if dry_run else _failure(report),
        caught_up=not beyond_limit and report.cutoff < settings.day_bounds(days[-1], days[-1])[1],
    )


def _words(rule: Rule, report: RuleReport, beyond_limit: int, dry_run: bool) -> str:
    rows = f"{counted(report.done, 'row')} of {rule.table.label}"
    parts = [
        f"dry run, would change {rows} ({rule.action})" if dry_run else f"{rule.action} {rows}"
    ]
    left = {
        "on hold": report.held,
        "locked": report.locked,
        "refused": report.refused,
        "beyond the limit": beyond_limit,
    }
    parts += [f"{count:,} {why}" for why, count in left.items() if count]
    return "; ".join(parts)


def _failure(report: RuleReport) -> str | None:
    if not report.refusals:
        return None
    some = "; ".join(f"{key}: {why}" for key, why in list(report.refusals.items())[:5])
    refused = counted(max(report.refused, len(report.refusals)), "row was", "rows were")
    return f"{refused} refused. {some}"
