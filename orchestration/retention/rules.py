"""The five built-in rules, and a user's own."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from orchestration.audit.events import Event
from orchestration.database import Queries, Row, Table
from orchestration.database.queries import compose, expression, literal
from orchestration.retention.mail import LeadMail
from orchestration.retention.pseudonyms import Pseudonyms
from orchestration.retention.rule import Rule
from orchestration.retention.steps import Step
from orchestration.settings import Settings
from orchestration.settings.durations import format_duration
from orchestration.settings.tables import Constant, OwnRule, Treatment

SQL = Queries(__file__)

_PERSONAL: dict[str, Treatment] = {
    "email": "pseudonym",
    "phone": "null",
    "contact_person": Constant(constant="ANONYMIZED"),
    "notes": "null",
}


def all_rules(settings: Settings) -> dict[str, Rule]:
    built_in = [_warn, _expire, pseudonymize, _archive, _purge]
    rules = [declare(settings) for declare in built_in]
    rules += [_own(name, given) for name, given in settings.rules.items()]
    return {rule.job: rule for rule in rules}


def ruled_tables(settings: Settings) -> dict[str, Table]:
    """Every table that some rule changes, by label. A rule's own table wins over a related one."""
    rules = list(all_rules(settings).values())[::-1]
    steps = [step for rule in rules for step in rule.related] + [rule.change for rule in rules]
    return {step.table.label: step.table for step in steps}


def _warn(settings: Settings) -> Rule:
    job, notice = "warn_lead_progress", settings.retention.warn_before
    return Rule(
        job=job,
        action="warned",
        asset="warned_leads",
        follows="leads",
        description=f"Warns the partner {format_duration(notice)} before a lead's deadline.",
        clock=compose("item.progress_deadline"),
        period=-notice,
        condition=SQL.needs_warning.format(protected=SQL.protected, warned=SQL.warned),
        needs=("progress_deadline", "progress_warning_sent_at"),
        change=_stamping(settings, job, "leads", progress_warning_sent_at="now()"),
        bookkeeping=SQL.remember_warning,
        reads=("company_name", "city", "assigned_to", "progress_deadline", "last_activity_at"),
        mail=LeadMail(settings, "lead_progress_warning", to="partner", path="/leads/{id}"),
        events=lambda leads, _: [
            _lead_event(
                "LeadProgressWarningIssued",
                lead,
                assignedTo=_as_id(lead.assigned_to),
                progressDeadline=lead.progress_deadline,
            )
            for lead in leads
        ],
        terms=_mapping(settings, job, "leads"),
    )


def _expire(settings: Settings) -> Rule:
    job, grace = "expire_lead_protection", settings.retention.grace
    after_grace = SQL.after_grace.format(warned=SQL.warned, grace=literal(grace))
    return Rule(
        job=job,
        action="expired",
        asset="expired_leads",
        follows="warned_leads",
        description="Ends the protection of leads past their deadline, and tells the manager.",
        clock=after_grace if grace else compose("item.progress_deadline"),
        period=timedelta(),
        condition=SQL.protected,
        needs=("progress_deadline", *(["progress_warning_sent_at"] if grace else [])),
        change=_stamping(settings, job, "leads", protection_expired="true"),
        reads=("company_name", "city", "assigned_to", "progress_deadline", "registered_at"),
        mail=LeadMail(
            settings, "lead_protection_expired", to="manager", path="/admin/expired-leads"
        ),
        events=lambda leads, now: [
            _lead_event("LeadProtectionExpired", lead, expiredAt=now) for lead in leads
        ],
        terms={"grace": format_duration(grace), **_mapping(settings, job, "leads")},
    )


def pseudonymize(settings: Settings) -> Rule:
    job, period = "pseudonymize_leads", settings.retention.pseudonymize_after
    leads, mapping = Table.reference(settings, "leads"), settings.tables.leads
    usual = {real: how for name, how in _PERSONAL.items() if (real := leads.column_name(name))}
    personal = {name: how for name, how in usual.items() if name not in mapping.not_personal}
    personal |= mapping.personal
    return Rule(
        job=job,
        action="pseudonymized",
        asset="pseudonymized_leads",
        follows="expired_leads",
        description=(
            f"Removes a lead's personal data {format_duration(period)} after its protection ended. "
            "This cannot be undone."
        ),
        clock=compose("item.protection_until"),
        period=period,
        condition=SQL.needs_pseudonym,
        needs=("protection_until", "pseudonymized_at"),
        change=Step(
            leads,
            personal=personal,
            stamps={"pseudonymized_at": "now()"},
            set=settings.job(job).set,
        ),
        related=Step.related(leads.setting, mapping.related),
        destroys=True,
        events=_counting("LeadsPseudonymized", "leadCount", "processedAt"),
        terms={
            "columns": sorted(personal),
            "key_id": next(iter(Pseudonyms(settings).keys), None),
            **_mapping(settings, job, "leads"),
        },
    )


def _archive(settings: Settings) -> Rule:
    job = "archive_import_jobs"
    return Rule(
        job=job,
        action="archived",
        asset="archived_import_jobs",
        follows="import_jobs",
        description="Archives completed import jobs whose time to live has run out.",
        clock=compose("item.ttl_expires_at"),
        period=timedelta(),
        condition=compose("item.completed AND NOT item.archived"),
        needs=("ttl_expires_at",),
        change=_stamping(settings, job, "import_jobs", status="'ARCHIVED'", archived_at="now()"),
        events=_counting("ImportJobsArchived", "jobCount", "archivedAt"),
        terms=_mapping(settings, job, "import_jobs"),
    )


def _purge(settings: Settings) -> Rule:
    job, period = "purge_import_jobs", settings.retention.purge_after
    imports = Table.reference(settings, "import_jobs")
    return Rule(
        job=job,
        action="purged",
        asset="purged_import_jobs",
        follows="archived_import_jobs",
        description=(
            f"Deletes import jobs {format_duration(period)} after they were archived. "
            "This cannot be undone."
        ),
        clock=compose("item.archived_at"),
        period=period,
        condition=compose("item.archived"),
        needs=("archived_at",),
        change=Step(imports, deletes=True),
        related=Step.related(imports.setting, settings.tables.import_jobs.related),
        destroys=True,
        events=_counting("ImportJobsPurged", "jobCount", "purgedAt"),
        terms=_mapping(settings, job, "import_jobs"),
    )


def _own(name: str, given: OwnRule) -> Rule:
    table = Table.own(f"rules.{name}", given, counts_from=given.counts_from)
    change = Step(table, deletes=given.action == "delete", personal=given.personal, set=given.set)
    unfinished = change.unscrubbed() if given.action == "scrub" else compose("true")
    action = {"scrub": "scrubbed", "update": "updated", "delete": "deleted"}[given.action]
    return Rule(
        job=name,
        action=action,
        asset=f"{name}_rows",
        follows=table.name,
        description=given.description
        or f"Rows of {table.label} are {action} after {format_duration(given.period)}.",
        clock=compose("item.counts_from"),
        period=given.period,
        condition=compose("item.selected"),
        computed={"selected": compose("{} AND {}", expression(given.filter), unfinished)},
        change=change,
        related=Step.related(table.setting, given.related),
        destroys=True,
        events=_counting("RuleApplied", "rowCount", "processedAt", rule=name),
        terms=given.model_dump(mode="json", exclude_defaults=True, exclude={"table"}),
    )


def _stamping(settings: Settings, job: str, table: str, **stamps: str) -> Step:
    return Step(Table.reference(settings, table), stamps=stamps, set=settings.job(job).set)


def _mapping(settings: Settings, job: str, table: str) -> dict[str, object]:
    mapping = getattr(settings.tables, table).model_dump(mode="json", exclude_defaults=True)
    terms = {"mapping": mapping, "set": settings.job(job).set}
    return {name: value for name, value in terms.items() if value}


def _lead_event(kind: str, lead: Row, **more: object) -> Event:
    payload = {"leadId": _as_id(lead.key), "companyName": lead.company_name, **more}
    return Event(kind, payload, about_key=lead.key)


def _counting(
    kind: str, count: str, time: str, **more: str
) -> Callable[[Sequence[Row], datetime], list[Event]]:
    return lambda rows, now: [Event(kind, {count: len(rows), time: now, **more})]


def _as_id(key: str | None) -> int | str | None:
    """Keys travel as text, but a numeric one is a number to an event's readers."""
    return int(key) if key and key.isdecimal() and str(int(key[:19])) == key else key
