"""Import jobs are archived when their time has run out, and deleted later."""

from collections.abc import Mapping
from datetime import timedelta

from orchestration.audit.checks import Check, CheckContext, Checks, Finding
from orchestration.data_map.changes import Change
from orchestration.data_map.entries import personal_in_map
from orchestration.database import Table
from orchestration.database.queries import compose
from orchestration.presets.mapped import assumed, could_remove_data, stamping, terms_of
from orchestration.retention.checks import noted_rows, overdue_rows
from orchestration.retention.rule import Rule, counting_event
from orchestration.retention.times import times_of
from orchestration.settings import Settings
from orchestration.settings.durations import format_duration


def rules(settings: Settings) -> list[Rule]:
    return [_archive(settings), _purge(settings)]


def checks(rules: Mapping[str, Rule]) -> list[Check]:
    return [
        *_archive_checks(rules["archive_import_jobs"]),
        *_purge_checks(rules["purge_import_jobs"]),
    ]


def _archive(settings: Settings) -> Rule:
    job = "archive_import_jobs"
    change = stamping(settings, job, "import_jobs", status="'ARCHIVED'", archived_at="now()")
    return Rule(
        job=job,
        options=settings.job(job),
        action="archived",
        asset="archived_import_jobs",
        description="Archives completed import jobs whose time to live has run out.",
        clock=compose("item.ttl_expires_at"),
        period=timedelta(),
        condition=compose("item.completed AND NOT item.archived"),
        needs=("ttl_expires_at",),
        assumes=assumed(settings, "import_jobs", "completed", "archived"),
        computed=times_of(settings, settings.job(job), change.table, "ttl_expires_at"),
        change=change,
        destroys=could_remove_data(change, personal_in_map(settings, change.table), "archived"),
        events=counting_event("ImportJobsArchived", "jobCount", "archivedAt"),
        terms=terms_of(settings, job, "import_jobs"),
    )


def _purge(settings: Settings) -> Rule:
    job, period = "purge_import_jobs", settings.retention.purge_after
    imports = Table.reference(settings, "import_jobs")
    return Rule(
        job=job,
        options=settings.job(job),
        action="purged",
        asset="purged_import_jobs",
        description=(
            f"Deletes import jobs {format_duration(period)} after they were archived. "
            "This cannot be undone."
        ),
        clock=compose("item.archived_at"),
        period=period,
        condition=compose("item.archived"),
        needs=("archived_at",),
        assumes=assumed(settings, "import_jobs", "archived"),
        computed=times_of(settings, settings.job(job), imports, "archived_at"),
        change=Change(imports, deletes=True),
        related=Change.related(imports, settings.tables.import_jobs.related),
        destroys=True,
        events=counting_event("ImportJobsPurged", "jobCount", "purgedAt"),
        terms=terms_of(settings, job, "import_jobs"),
    )


def _archive_checks(rule: Rule) -> Checks:
    checks = Checks(rule.asset, rule.job)

    @checks.error
    def no_archival_is_overdue(context: CheckContext) -> Finding:
        """No completed import has been due for archival for longer than a night."""
        offenders = """
            SELECT id FROM {rows} import
            WHERE completed AND NOT archived AND ttl_expires_at < now() - %(nightly_slack)s"""
        return overdue_rows(rule, context, offenders)

    @checks.warning
    def every_completed_import_has_a_time_to_live(context: CheckContext) -> Finding:
        """An import without ttl_expires_at is never archived."""
        offenders = """
            SELECT id
            FROM {rows} import WHERE completed AND NOT archived AND ttl_expires_at IS NULL"""
        return noted_rows(rule, context, offenders)

    @checks.warning
    def no_import_is_long_failed_or_stuck(context: CheckContext) -> Finding:
        """Upkeep leaves failed and running imports alone, so old ones need a person."""
        offenders = """
            SELECT id FROM {rows} import
            WHERE (failed OR running)
              AND coalesce(created_at, '-infinity') < now() - %(import_slack)s"""
        return noted_rows(rule, context, offenders)

    return checks


def _purge_checks(rule: Rule) -> Checks:
    checks = Checks(rule.asset, rule.job)

    @checks.error
    def no_purge_is_overdue(context: CheckContext) -> Finding:
        """No archived import has been due for deletion for longer than a night."""
        offenders = """
            SELECT id FROM {rows} import
            WHERE archived AND archived_at < now() - %(purge_after)s - %(nightly_slack)s"""
        return overdue_rows(rule, context, offenders)

    @checks.warning
    def every_archived_import_has_an_archival_time(context: CheckContext) -> Finding:
        """An import without archived_at is never purged."""
        offenders = """
            SELECT id FROM {rows} import WHERE archived AND archived_at IS NULL"""
        return noted_rows(rule, context, offenders)

    return checks
