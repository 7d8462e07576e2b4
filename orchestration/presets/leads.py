"""A sales lead's partner is warned, its protection ends, and its personal data is removed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from orchestration.audit.events import Event
from orchestration.common.wording import counted
from orchestration.data_map.changes import Change
from orchestration.data_map.entries import MapEntry, entry_of, personal_in_map
from orchestration.data_map.fields import AnyTreatment
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.database import Queries, Query, Table, Transaction
from orchestration.database.problems import has_error, table_problems
from orchestration.database.queries import compose, literal
from orchestration.presets.lead_checks import is_personal
from orchestration.presets.lead_mail import LeadMail
from orchestration.presets.mapped import assumed, could_remove_data, stamping, terms_of
from orchestration.retention.rule import DueRow, Rule, counting_event
from orchestration.retention.times import times_of
from orchestration.settings import Settings
from orchestration.settings.durations import format_duration
from orchestration.settings.tables import Constant, Treatment

SQL = Queries(__file__, "leads.sql")

_ADDRESS = re.compile(r"mail(_?addr(ess)?)?$", re.IGNORECASE)
_PERSONAL: dict[str, Treatment] = {
    "email": "pseudonym",
    "phone": "null",
    "contact_person": Constant(constant="ANONYMIZED"),
    "notes": "null",
}


def rules(settings: Settings) -> list[Rule]:
    return [_warn(settings), _expire(settings), _pseudonymize(settings)]


def map_entries(settings: Settings) -> list[MapEntry]:
    """A lead is a person, and an erasure leaves it as if pseudonymized, with its related rows."""
    rule = _pseudonymize(settings)
    change = rule.change
    table, email = change.table, change.table.column_name("email")
    addresses = tuple(dict.fromkeys(filter(None, [email, *change.fields_with("pseudonym")])))
    lead = replace(
        entry_of(change),
        identifiers={"email": addresses},
        created=table.read("registered_at"),
        stamps=change.stamps,
        stamps_instead=change.set,
        references=tuple(filter(None, [table.column_name("assigned_to")])),
    )
    return [lead, *map(_part_of_lead, rule.related)]


def scrubbing_again(rule: Rule) -> Rule:
    """For leads that are marked as pseudonymized, and yet hold personal data."""
    return replace(
        rule,
        action="scrubbed_again",
        description="Removes personal data that is found on a pseudonymized lead.",
        clock=compose("'-infinity'::timestamptz"),
        period=timedelta(),
        condition=compose("item.pseudonymized_at IS NOT NULL AND item.is_personal"),
        assumes={},
        computed={"is_personal": is_personal(rule)},
        change=replace(rule.change, stamps={}, set={}),
        events=lambda *_: [],
    )


def advice_before_going_live(tx: Transaction, settings: Settings, rule: Rule) -> list[str]:
    if rule.job != "expire_lead_protection" or settings.retention.grace:
        return []
    unwarned = counted(tx.value(SQL.unwarned.format(leads=rule.rows())), "lead")
    return [f"{unwarned} would expire unwarned; retention.grace makes expiry wait."]


def prune_warnings(tx: Transaction, settings: Settings) -> int:
    """Forget the warnings of leads that no longer exist. In doubt, all stay."""
    leads = Table.reference(settings, "leads")
    if has_error(table_problems(tx, leads)):
        return 0
    return tx.run(SQL.prune_warnings.format(leads=leads.view()))


def _part_of_lead(change: Change) -> MapEntry:
    """A row with an address of its own, such as a contact, is a person of its own."""
    entry = entry_of(change)
    mails = tuple(
        n for n, how in change.personal.items() if _ADDRESS.search(n) and how != "derived"
    )
    identifiers = {"email": mails} if mails else {}
    return replace(entry, identifiers=identifiers, part_of=entry.related_to, related_to=())


def _warn(settings: Settings) -> Rule:
    job, notice = "warn_lead_progress", settings.retention.warn_before
    change = stamping(settings, job, "leads", progress_warning_sent_at="now()")
    return Rule(
        job=job,
        options=settings.job(job),
        action="warned",
        asset="warned_leads",
        description=f"Warns the partner {format_duration(notice)} before a lead's deadline.",
        clock=compose("item.progress_deadline"),
        period=-notice,
        condition=SQL.needs_warning.format(protected=SQL.protected, warned=SQL.warned),
        needs=("progress_deadline", "progress_warning_sent_at"),
        assumes=assumed(settings, "leads", "converted"),
        computed=_times(settings, job),
        change=change,
        destroys=could_remove_data(change, _personal(settings)),
        bookkeeping=SQL.remember_warning,
        reads=("company_name", "city", "assigned_to", "progress_deadline", "last_activity_at"),
        mail=LeadMail(settings, "lead_progress_warning", to="partner", path="/leads/{id}"),
        events=_warning_events,
        terms=terms_of(settings, job, "leads"),
    )


def _expire(settings: Settings) -> Rule:
    job, grace = "expire_lead_protection", settings.retention.grace
    change = stamping(settings, job, "leads", protection_expired="true")
    return Rule(
        job=job,
        options=settings.job(job),
        action="expired",
        asset="expired_leads",
        description="Ends the protection of leads past their deadline, and tells the manager.",
        clock=_protection_ends(settings),
        period=timedelta(),
        condition=SQL.protected,
        needs=("progress_deadline", *(["progress_warning_sent_at"] if grace else [])),
        assumes=assumed(settings, "leads", "converted"),
        computed=_times(settings, job),
        change=change,
        destroys=could_remove_data(change, _personal(settings), "expired"),
        reads=("company_name", "city", "assigned_to", "progress_deadline", "registered_at"),
        mail=LeadMail(
            settings, "lead_protection_expired", to="manager", path="/admin/expired-leads"
        ),
        events=_expiry_events,
        terms={"grace": format_duration(grace), **terms_of(settings, job, "leads")},
    )


def _pseudonymize(settings: Settings) -> Rule:
    job, period = "pseudonymize_leads", settings.retention.pseudonymize_after
    leads, mapping = Table.reference(settings, "leads"), settings.tables.leads
    personal = _personal(settings)
    return Rule(
        job=job,
        options=settings.job(job),
        action="pseudonymized",
        asset="pseudonymized_leads",
        description=(
            f"Removes a lead's personal data {format_duration(period)} after its protection ended. "
            "This cannot be undone."
        ),
        clock=compose("item.protection_until"),
        period=period,
        condition=SQL.needs_pseudonym.format(protection_ends=_protection_ends(settings)),
        needs=("protection_until", "pseudonymized_at"),
        assumes=assumed(settings, "leads", "converted"),
        computed=_times(settings, job),
        change=Change(
            leads,
            personal=personal,
            stamps={"pseudonymized_at": "now()"},
            set=settings.job(job).set,
        ),
        related=Change.related(leads, mapping.related),
        destroys=True,
        events=counting_event("LeadsPseudonymized", "leadCount", "processedAt"),
        terms={
            "columns": sorted(personal),
            "key_id": Pseudonyms(settings).current_key,
            **terms_of(settings, job, "leads"),
        },
    )


def _personal(settings: Settings) -> dict[str, AnyTreatment]:
    leads, mapping = Table.reference(settings, "leads"), settings.tables.leads
    usual = {real: how for name, how in _PERSONAL.items() if (real := leads.column_name(name))}
    personal: dict[str, AnyTreatment] = {
        name: how for name, how in usual.items() if name not in mapping.not_personal
    }
    return personal | mapping.personal | personal_in_map(settings, leads)


def _times(settings: Settings, job: str) -> dict[str, Query]:
    """A warning is noted with its deadline as the table has it."""
    leads, options = Table.reference(settings, "leads"), settings.job(job)
    columns = "progress_deadline", "progress_warning_sent_at", "protection_until"
    stored = {"stored_deadline": leads.read("progress_deadline")}
    return times_of(settings, options, leads, *columns) | stored


def _protection_ends(settings: Settings) -> Query:
    """NULL while a grace period has not begun."""
    if grace := settings.retention.grace:
        return SQL.after_grace.format(warned=SQL.warned, grace=literal(grace))
    return compose("item.progress_deadline")


def _warning_events(rule: Rule, rows: Sequence[DueRow], _: datetime) -> list[Event]:
    return [
        _event(
            "LeadProgressWarningIssued",
            lead,
            assignedTo=_as_id(lead["assigned_to"]),
            progressDeadline=lead["progress_deadline"],
        )
        for lead in map(rule.columns_of, rows)
    ]


def _expiry_events(rule: Rule, rows: Sequence[DueRow], now: datetime) -> list[Event]:
    return [_event("LeadProtectionExpired", rule.columns_of(row), expiredAt=now) for row in rows]


def _event(kind: str, lead: dict[str, Any], **more: object) -> Event:
    payload = {"leadId": _as_id(lead["key"]), "companyName": lead["company_name"], **more}
    return Event(kind, payload, about_key=lead["key"])


def _as_id(key: str | None) -> int | str | None:
    """Keys travel as text, but a numeric one is a number to an event's readers."""
    return int(key) if key and key.isdecimal() and str(int(key[:19])) == key else key
