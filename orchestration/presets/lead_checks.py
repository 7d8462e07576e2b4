"""The checks of the three lead rules."""

from functools import partial

from orchestration.audit.checks import Check, CheckContext, Finding
from orchestration.data_map.changes import Change
from orchestration.data_map.fields import Field
from orchestration.database import Queries, Query
from orchestration.database.queries import compose, join, literal
from orchestration.retention.checks import (
    find_rows,
    held_keys,
    in_row_or_related,
    keyed_check,
    overdue_check,
    warning_check,
)
from orchestration.retention.preflight import require_readable
from orchestration.retention.rule import Rule

SQL = Queries(__file__, "lead_checks.sql")
_PSEUDONYM = "^((sha256|hmac-sha256:[0-9a-f]{8}):[A-Za-z0-9+/]{43}=(#.*)?|erased#.*)$"


def checks(rules: dict[str, Rule]) -> list[Check]:
    warn, expire = rules["warn_lead_progress"], rules["expire_lead_protection"]
    scrub = rules["pseudonymize_leads"]
    return [
        overdue_check(
            warn,
            "no_warning_is_overdue",
            "No lead has been due for its warning for longer than a night.",
            SQL.warning_overdue,
        ),
        overdue_check(
            expire,
            "no_expiry_is_overdue",
            "No lead has kept its protection for more than a night past its deadline.",
            SQL.expiry_overdue,
        ),
        warning_check(
            expire,
            "every_protected_lead_has_a_deadline",
            "A lead without progress_deadline is never warned and never expires.",
            SQL.missing_progress_deadline,
        ),
        overdue_check(
            scrub,
            "no_pseudonymization_is_overdue",
            "No lead has been due for pseudonymization for longer than a night.",
            SQL.pseudonymization_overdue,
        ),
        Check(
            "pseudonymized_leads_hold_no_personal_data",
            scrub.asset,
            "ERROR",
            "Every personal column of a pseudonymized lead, and of its related rows, is scrubbed.",
            partial(_left_in_pseudonymized_leads, scrub),
            scrub.job,
        ),
        keyed_check(scrub, "pseudonyms_are_keyed"),
        warning_check(
            scrub,
            "no_lead_is_spared_as_being_worked",
            "No lead keeps its personal data only for a deadline ahead, or for a grace period.",
            SQL.spared_as_being_worked,
        ),
        warning_check(
            scrub,
            "no_lead_is_kept_by_a_stopped_clock",
            "No lead whose protection is over keeps personal data because its clock is stopped.",
            SQL.kept_by_a_stopped_clock,
        ),
        warning_check(
            scrub,
            "every_lead_has_a_protection_end",
            "A lead without protection_until is never pseudonymized.",
            SQL.missing_protection_end,
        ),
    ]


def is_personal(rule: Rule) -> Query:
    """True for a lead that holds personal data, itself or in a related row."""
    return in_row_or_related(rule, _holds_data)


def _holds_data(change: Change) -> Query:
    """Stricter than what a run tests: a pseudonym must be well formed."""
    malformed = [
        Field.parse(name).has(lambda value: compose("{}::text !~ {}", value, literal(_PSEUDONYM)))
        for name in change.fields_with("pseudonym")
    ]
    return join(" OR ", [change.is_unscrubbed, *malformed])


def _left_in_pseudonymized_leads(rule: Rule, context: CheckContext) -> Finding:
    require_readable(context.tx, rule)
    rows = rule.table.view(is_personal=is_personal(rule.linked(context.tx)))
    offenders = SQL.pseudonymized_but_personal.format(rows=rows)
    return find_rows(rule, context, offenders, held_keys(rule, context))
