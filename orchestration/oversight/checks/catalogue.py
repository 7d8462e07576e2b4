"""Every check, by the asset that it is shown on."""

from collections.abc import Callable
from functools import partial

from orchestration.audit.chain import verify
from orchestration.database import Queries, Table
from orchestration.database.fit import require_fit, require_present, table_misfits
from orchestration.database.queries import Template
from orchestration.oversight.checks import personal_data
from orchestration.oversight.checks.check import Check, Finding, Scene
from orchestration.retention.holds import Holds
from orchestration.retention.preflight import require_readable
from orchestration.retention.rule import Rule
from orchestration.retention.rules import all_rules
from orchestration.settings import Settings

SQL = Queries(__file__)


def all_checks(settings: Settings) -> list[Check]:
    rules = all_rules(settings)
    checks = [*_lead_checks(rules), *_import_checks(rules), *_queue_checks(), *_evidence_checks()]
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


def _queue_checks() -> list[Check]:
    return [
        Check(
            "no_dispatch_is_overdue",
            "dispatch_errors",
            "ERROR",
            "No dispatch has been due for longer than checks.dispatch_slack.",
            partial(_in_dispatches, SQL.dispatch_overdue),
            "retry_dispatches",
        ),
        Check(
            "every_exhausted_dispatch_has_a_dead_letter",
            "dispatch_errors",
            "ERROR",
            "No dispatch has run out of attempts without an entry in the dead letter queue.",
            partial(_in_dispatches, SQL.exhausted_without_entry),
            "retry_dispatches",
        ),
        Check(
            "outbox_is_moving",
            "outbox",
            "ERROR",
            "No message has been waiting for longer than checks.outbox_slack.",
            _in_own_tables(SQL.outbox_stuck),
        ),
        Check(
            "every_message_has_a_channel_and_a_recipient",
            "outbox",
            "WARN",
            "No message of the last day was only logged, for want of a channel or a recipient.",
            _in_own_tables(SQL.unsendable),
        ),
        Check(
            "no_dead_letter_is_neglected",
            "dead_letters",
            "WARN",
            "No dead letter has been open for longer than checks.dead_letter_slack.",
            _in_own_tables(SQL.neglected_dead_letters),
        ),
    ]


def _evidence_checks() -> list[Check]:
    return [
        Check(
            "audit_chain_holds",
            "audit_trail",
            "ERROR",
            "No audit record was changed, removed or moved, and no tail was cut off.",
            lambda scene: Finding.of(verify(scene.database, scene.anchors()).problems),
        ),
        Check(
            "no_erasure_is_overdue",
            "audit_trail",
            "ERROR",
            "Every erasure that no hold keeps waiting was carried out within a night.",
            _in_own_tables(SQL.erasure_overdue),
        ),
        Check(
            "no_row_is_on_hold",
            "audit_trail",
            "WARN",
            "Rows on legal hold keep their data, and are counted here instead of as overdue.",
            _in_own_tables(SQL.active_holds),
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


def _in_ruled_table(rule: Rule, query: Template, scene: Scene, *, holds_excuse: bool) -> Finding:
    require_readable(scene.tx, rule)
    held = Holds(scene.tx, scene.settings).blocking(rule.steps) if holds_excuse else set()
    rows = rule.table.view(**rule.computed)
    return scene.find(query.format(rows=rows), list(held), period=rule.period)


def _in_dispatches(query: Template, scene: Scene) -> Finding:
    table = Table.reference(scene.settings, "dispatch_errors")
    require_present(scene.tx, table)
    require_fit(table_misfits(scene.tx, table))
    return scene.find(query.format(rows=table.view()))


def _in_own_tables(query: Template) -> Callable[[Scene], Finding]:
    return lambda scene: scene.find(query)
