"""The checks of the three lead rules."""

from collections.abc import Mapping

from orchestration.audit.checks import Check, CheckContext, Checks, Finding
from orchestration.data_map.changes import Change
from orchestration.data_map.fields import Field
from orchestration.database import Query
from orchestration.database.queries import compose, join, literal
from orchestration.retention.checks import (
    find_rows,
    held_keys,
    in_row_or_related,
    noted_rows,
    overdue_rows,
    plain_hashes,
)
from orchestration.retention.preflight import require_readable
from orchestration.retention.rule import Rule

_PSEUDONYM = "^((sha256|hmac-sha256:[0-9a-f]{8}):[A-Za-z0-9+/]{43}=(#.*)?|erased#.*)$"


def checks(rules: Mapping[str, Rule]) -> list[Check]:
    return [
        *_warning_checks(rules["warn_lead_progress"]),
        *_expiry_checks(rules["expire_lead_protection"]),
        *_pseudonymization_checks(rules["pseudonymize_leads"]),
    ]


def _warning_checks(rule: Rule) -> Checks:
    checks = Checks(rule.asset, rule.job)

    @checks.error
    def no_warning_is_overdue(context: CheckContext) -> Finding:
        """No lead has been due for its warning for longer than a night."""
        offenders = """
            SELECT id FROM {rows} lead LEFT JOIN upkeep.lead_warnings ON lead_key = id::text
            WHERE NOT (converted OR expired) AND clock_stopped_at IS NULL
              AND progress_deadline < now() + %(warn_before)s - %(nightly_slack)s
              AND (progress_warning_sent_at IS NULL OR stored_deadline > lead_warnings.deadline)"""
        return overdue_rows(rule, context, offenders)

    return checks


def _expiry_checks(rule: Rule) -> Checks:
    checks = Checks(rule.asset, rule.job)

    @checks.error
    def no_expiry_is_overdue(context: CheckContext) -> Finding:
        """No lead has kept its protection for more than a night past its deadline."""
        offenders = """
            SELECT id FROM {rows} lead LEFT JOIN upkeep.lead_warnings ON lead_key = id::text
            WHERE NOT (converted OR expired) AND clock_stopped_at IS NULL
              AND progress_deadline < now() - %(nightly_slack)s
              AND (%(grace)s = interval '0'
                   OR (progress_warning_sent_at < now() - %(grace)s - %(nightly_slack)s
                       AND (stored_deadline > lead_warnings.deadline) IS NOT TRUE))"""
        return overdue_rows(rule, context, offenders)

    @checks.warning
    def every_protected_lead_has_a_deadline(context: CheckContext) -> Finding:
        """A lead without progress_deadline is never warned and never expires."""
        offenders = """
            SELECT id FROM {rows} lead
            WHERE NOT (converted OR expired) AND clock_stopped_at IS NULL
              AND progress_deadline IS NULL"""
        return noted_rows(rule, context, offenders)

    return checks


def _pseudonymization_checks(rule: Rule) -> Checks:
    checks = Checks(rule.asset, rule.job)

    @checks.error
    def no_pseudonymization_is_overdue(context: CheckContext) -> Finding:
        """No lead has been due for pseudonymization for longer than a night."""
        offenders = """
            SELECT id FROM {rows} lead LEFT JOIN upkeep.lead_warnings ON lead_key = id::text
            WHERE NOT converted AND clock_stopped_at IS NULL AND pseudonymized_at IS NULL
              AND protection_until < now() - %(pseudonymize_after)s - %(nightly_slack)s
              AND (expired OR progress_deadline IS NULL
                   OR (progress_deadline < now() - %(nightly_slack)s
                       AND (%(grace)s = interval '0'
                            OR (progress_warning_sent_at < now() - %(grace)s - %(nightly_slack)s
                                AND (stored_deadline > lead_warnings.deadline) IS NOT TRUE))))"""
        return overdue_rows(rule, context, offenders)

    @checks.warning
    def no_lead_is_spared_as_being_worked(context: CheckContext) -> Finding:
        """No lead keeps its personal data only for a deadline ahead, or for a grace period."""
        offenders = """
            SELECT id FROM {rows} lead
            WHERE NOT converted AND clock_stopped_at IS NULL AND pseudonymized_at IS NULL
              AND protection_until < now() - %(pseudonymize_after)s AND NOT expired
              AND (progress_deadline >= now()
                   OR (%(grace)s > interval '0' AND progress_deadline IS NOT NULL
                       AND (progress_warning_sent_at < now() - %(grace)s) IS NOT TRUE))"""
        return noted_rows(rule, context, offenders)

    @checks.warning
    def no_lead_is_kept_by_a_stopped_clock(context: CheckContext) -> Finding:
        """No lead whose protection is over keeps personal data because its clock is stopped."""
        offenders = """
            SELECT id FROM {rows} lead
            WHERE NOT converted AND clock_stopped_at IS NOT NULL AND pseudonymized_at IS NULL
              AND (expired OR protection_until < now() - %(pseudonymize_after)s)"""
        return noted_rows(rule, context, offenders)

    @checks.warning
    def every_lead_has_a_protection_end(context: CheckContext) -> Finding:
        """A lead without protection_until is never pseudonymized."""
        offenders = """
            SELECT id FROM {rows} lead
            WHERE NOT converted AND clock_stopped_at IS NULL AND pseudonymized_at IS NULL
              AND protection_until IS NULL"""
        return noted_rows(rule, context, offenders)

    @checks.error
    def pseudonymized_leads_hold_no_personal_data(context: CheckContext) -> Finding:
        """Every personal column of a pseudonymized lead, and of its related rows, is scrubbed."""
        require_readable(context.tx, rule)
        rows = rule.table.view(is_personal=is_personal(rule.linked(context.tx)))
        offenders = "SELECT id FROM {} lead WHERE pseudonymized_at IS NOT NULL AND is_personal"
        return find_rows(rule, context, compose(offenders, rows), held_keys(rule, context))

    @checks.warning
    def pseudonyms_are_keyed(context: CheckContext) -> Finding:
        """No row holds a plain hash, against which anyone could test a guessed address."""
        return plain_hashes(rule, context)

    return checks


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
