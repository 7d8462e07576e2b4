"""Checks on the audit chain, on requests and holds, and on what the data map has missed."""

from dataclasses import replace
from functools import partial

from orchestration.audit.checks import Check, CheckContext, Finding, rows_of
from orchestration.audit.checks.check import MOST_IDS
from orchestration.audit.verification import remember, verify_recent
from orchestration.common.errors import NotApplicableError
from orchestration.data_map.fields import Field
from orchestration.data_map.holds.locating import locate_holds
from orchestration.data_map.holds.register import list_holds
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Queries, catalog
from orchestration.health.archives import missing_archived_files
from orchestration.presets import all_rules, map_entries
from orchestration.privacy.detectors import looks_personal
from orchestration.privacy.discovery import examine
from orchestration.privacy.obligations_file import differences
from orchestration.retention.rule import Rule
from orchestration.retention.side_effects import unlisted_copies

SQL = Queries(__file__, "evidence.sql")
_ASSET = "audit_trail"


def evidence_checks() -> list[Check]:
    red = {
        "audit_chain_holds": (
            "No audit record was changed, removed or moved, and no tail was cut off.",
            _broken_links,
        ),
        "no_erasure_is_overdue": (
            "No erasure was refused, has left a copy that nobody accepted, or was forgotten.",
            rows_of(SQL.erasure_overdue),
        ),
        "no_request_is_near_its_due_date": (
            "No unfinished request is due within privacy.warn_before_due.",
            rows_of(SQL.nearly_overdue),
        ),
        "obligations_are_exported": (
            "The file obligations.json has the same holds and requests as the database.",
            lambda context: Finding.of(differences(context.tx, context.settings)),
        ),
        "every_hold_names_a_row": (
            "Each hold still finds its row. One that does not stops what it might concern.",
            _lost_holds,
        ),
        "every_archived_file_is_there": (
            "Each archived file on record is in its folder, and the key that it needs is known.",
            missing_archived_files,
        ),
    }
    yellow = {
        "no_row_is_on_hold": (
            "Rows on legal hold keep their data, and are counted here instead of as overdue.",
            _held_rows,
        ),
        "every_column_is_classed": (
            "Every column of a ruled table is classed as personal or not.",
            _unclassed_columns,
        ),
        "nothing_unclassed_looks_personal": (
            "No column of the database looks personal, by name or sample, without being classed.",
            _unclassed_personal_data,
        ),
        "no_trigger_copies_removed_data": (
            "Each table that gains rows when a rule removes data is listed with that rule.",
            _unlisted_copies,
        ),
    }
    return [
        *(Check(name, _ASSET, "ERROR", fact, look) for name, (fact, look) in red.items()),
        *(Check(name, _ASSET, "WARN", fact, look) for name, (fact, look) in yellow.items()),
    ]


def _broken_links(context: CheckContext) -> Finding:
    verdict = verify_recent(context.database, context.anchors)
    return replace(Finding.of(verdict.problems), remember=partial(remember, verdict=verdict))


def _held_rows(context: CheckContext) -> Finding:
    tx, holds = context.tx, [each for each in list_holds(context.tx) if not each.fingerprints]
    names = [
        f"{hold.table_name} {mask_of(tx, context.settings, hold.table).shown(hold.row_key)}"
        for hold in holds[:MOST_IDS]
    ]
    return Finding(len(holds), names)


def _lost_holds(context: CheckContext) -> Finding:
    lost = locate_holds(context.tx, map_entries(context.settings)).lost
    return Finding.of([f"{hold.id} ({hold.cause})" for hold in lost])


def _rules_at_work(context: CheckContext) -> list[Rule]:
    settings = context.settings
    enabled = [rule for job, rule in all_rules(settings).items() if settings.job(job).enabled]
    if rules := [rule for rule in enabled if rule.table.exists(context.tx)]:
        return rules
    raise NotApplicableError("there is no ruled table")


def _unclassed_columns(context: CheckContext) -> Finding:
    ruled = {change.table.label for rule in _rules_at_work(context) for change in rule.changes}
    unclassed = [
        (not looks_personal(column), f"{entry.label}.{column}")
        for entry in map_entries(context.settings)
        if entry.label in ruled
        for column in catalog.columns(context.tx, entry.table)
        if column not in {Field.parse(name).column for name in entry.known_fields}
    ]
    return Finding.of(
        [name if harmless else f"{name} (looks personal)" for harmless, name in sorted(unclassed)]
    )


def _unclassed_personal_data(context: CheckContext) -> Finding:
    classed = {entry.label: entry.known_fields for entry in map_entries(context.settings)}
    examined = examine(context.tx, context.settings.privacy.phone_region, classed)
    return Finding.of(
        [
            f"{each.table.label}.{guess.field} ({guess.kind})"
            for each in examined
            for guess in each.guesses
        ]
    )


def _unlisted_copies(context: CheckContext) -> Finding:
    return Finding.of(
        [
            f"{table} ({rule.job})"
            for rule in _rules_at_work(context)
            for table in unlisted_copies(context.tx, rule)
        ]
    )
