"""Import jobs are archived when their time has run out, and deleted later."""

from datetime import timedelta

from orchestration.audit.checks import Check
from orchestration.data_map.changes import Change
from orchestration.data_map.entries import personal_in_map
from orchestration.database import Queries, Table
from orchestration.database.queries import compose
from orchestration.presets.mapped import assumed, could_remove_data, stamping, terms_of
from orchestration.retention.checks import overdue_check, warning_check
from orchestration.retention.rule import Rule, counting_event
from orchestration.retention.times import times_of
from orchestration.settings import Settings
from orchestration.settings.durations import format_duration

SQL = Queries(__file__, "imports.sql")


def rules(settings: Settings) -> list[Rule]:
    return [_archive(settings), _purge(settings)]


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


def checks(rules: dict[str, Rule]) -> list[Check]:
    archive, purge = rules["archive_import_jobs"], rules["purge_import_jobs"]
    return [
        overdue_check(
            archive,
            "no_archival_is_overdue",
            "No completed import has been due for archival for longer than a night.",
            SQL.archival_overdue,
        ),
        warning_check(
            archive,
            "every_completed_import_has_a_time_to_live",
            "An import without ttl_expires_at is never archived.",
            SQL.missing_time_to_live,
        ),
        warning_check(
            archive,
            "no_import_is_long_failed_or_stuck",
            "Upkeep leaves failed and running imports alone, so old ones need a person.",
            SQL.failed_or_stuck,
        ),
        overdue_check(
            purge,
            "no_purge_is_overdue",
            "No archived import has been due for deletion for longer than a night.",
            SQL.purge_overdue,
        ),
        warning_check(
            purge,
            "every_archived_import_has_an_archival_time",
            "An import without archived_at is never purged.",
            SQL.missing_archival_time,
        ),
    ]
