"""Every check, by the asset that it is shown on."""

from functools import partial

from orchestration.audit.chain import verify
from orchestration.database import Queries
from orchestration.database.queries import Template
from orchestration.health.checks import personal_data
from orchestration.health.checks.check import Check, CheckContext, Finding, rows_of
from orchestration.health.checks.orders import ORDERS_CHECK
from orchestration.health.checks.queues import queue_checks
from orchestration.retention.holds import Holds
from orchestration.retention.preflight import require_readable
from orchestration.retention.rule import Rule
from orchestration.retention.rules import all_rules
from orchestration.settings import Settings

SQL = Queries(__file__)


def all_checks(settings: Settings) -> list[Check]:
    rules = all_rules(settings)
    checks = [*_lead_checks(rules), *_import_checks(rules), *queue_checks(), *_evidence_checks()]
    checks.append(ORDERS_CHECK)
    for name in settings.rules:
        fact = "No row has been due for longer than a night."
        checks.append(_overdue(rules[name], f"{name}_is_not_overdue", fact, SQL.own_rule_overdue))
    return [check for check in checks if not check.job or settings.job(check.job).enabled]


def _lead_checks(rules: dict[str, Rule]) -> list[Check]:
    warn, expire = rules["warn_lead_progress"], rules["expire_lead_protection"]
    scrub = rules["pseudonymize_leads"]
    return [
        _overdue(
            warn,
            "no_warning_is_overdue",
            "No lead has been due for its warning for longer than a night.",
            SQL.warning_overdue,
        ),
        _overdue(
            expire,
            "no_expiry_is_overdue",
            "No lead has kept its protection for more than a night past its deadline.",
            SQL.expiry_overdue,
        ),
        _warning(
            expire,
            "every_protected_lead_has_a_deadline",
            "A lead without progress_deadline is never warned and never expires.",
            SQL.missing_progress_deadline,
        ),
        _overdue(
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
            partial(personal_data.left_in_pseudonymized_leads, scrub),
            scrub.job,
        ),
        Check(
            "pseudonyms_are_keyed",
            scrub.asset,
            "WARN",
            "UPKEEP_PSEUDONYM_KEYS is set. A plain hash of an address can be guessed.",
            partial(personal_data.unkeyed_pseudonyms, scrub),
            scrub.job,
        ),
        _warning(
            scrub,
            "no_lead_is_spared_as_being_worked",
            "No lead keeps its personal data only because its progress deadline is still ahead.",
            SQL.spared_as_being_worked,
        ),
        _warning(
            scrub,
            "every_lead_has_a_protection_end",
            "A lead without protection_until is never pseudonymized.",
            SQL.missing_protection_end,
        ),
    ]


def _import_checks(rules: dict[str, Rule]) -> list[Check]:
    archive, purge = rules["archive_import_jobs"], rules["purge_import_jobs"]
    return [
        _overdue(
            archive,
            "no_archival_is_overdue",
            "No completed import has been due for archival for longer than a night.",
            SQL.archival_overdue,
        ),
        _warning(
            archive,
            "every_completed_import_has_a_time_to_live",
            "An import without ttl_expires_at is never archived.",
            SQL.missing_time_to_live,
        ),
        _warning(
            archive,
            "no_import_is_long_failed_or_stuck",
            "Upkeep leaves failed and running imports alone, so old ones need a person.",
            SQL.failed_or_stuck,
        ),
        _overdue(
            purge,
            "no_purge_is_overdue",
            "No archived import has been due for deletion for longer than a night.",
            SQL.purge_overdue,
        ),
        _warning(
            purge,
            "every_archived_import_has_an_archival_time",
            "An import without archived_at is never purged.",
            SQL.missing_archival_time,
        ),
    ]


def _evidence_checks() -> list[Check]:
    return [
        Check(
            "audit_chain_holds",
            "audit_trail",
            "ERROR",
            "No audit record was changed, removed or moved, and no tail was cut off.",
            lambda context: Finding.of(verify(context.database, context.anchors()).problems),
        ),
        Check(
            "no_erasure_is_overdue",
            "audit_trail",
            "ERROR",
            "Every erasure that no hold keeps waiting was carried out within a night.",
            rows_of(SQL.erasure_overdue),
        ),
        Check(
            "no_row_is_on_hold",
            "audit_trail",
            "WARN",
            "Rows on legal hold keep their data, and are counted here instead of as overdue.",
            rows_of(SQL.active_holds),
        ),
        Check(
            "every_column_is_classed",
            "audit_trail",
            "WARN",
            "Every column of a ruled table is classed as personal or not.",
            personal_data.unclassed_columns,
        ),
    ]


def _overdue(rule: Rule, name: str, description: str, query: Template) -> Check:
    look = partial(_in_ruled_table, rule, query, holds_excuse=rule.destroys)
    return Check(name, rule.asset, "ERROR", description, look, rule.job)


def _warning(rule: Rule, name: str, description: str, query: Template) -> Check:
    look = partial(_in_ruled_table, rule, query, holds_excuse=False)
    return Check(name, rule.asset, "WARN", description, look, rule.job)


def _in_ruled_table(
    rule: Rule, query: Template, context: CheckContext, *, holds_excuse: bool
) -> Finding:
    require_readable(context.tx, rule)
    held = Holds(context.tx, context.settings).blocking(rule.steps) if holds_excuse else set()
    rows = rule.table.view(**rule.computed)
    return context.find(query.format(rows=rows), list(held), period=rule.period)
