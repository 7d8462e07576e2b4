"""Checks on the audit chain, on requests and holds, and on what the data map has missed."""

from dataclasses import replace
from functools import partial

from orchestration.audit.checks import CheckContext, Checks, Finding
from orchestration.audit.checks.check import MOST_IDS
from orchestration.audit.verification import remember, verify_recent
from orchestration.common.errors import NotApplicableError
from orchestration.data_map.fields import Field
from orchestration.data_map.holds.locating import locate_holds
from orchestration.data_map.holds.register import list_holds
from orchestration.data_map.key_masks import mask_of
from orchestration.database import catalog
from orchestration.health.archives import missing_archived_files
from orchestration.presets import all_rules, map_entries
from orchestration.privacy.detectors import looks_personal
from orchestration.privacy.discovery import examine
from orchestration.privacy.obligations_file import differences
from orchestration.retention.rule import Rule
from orchestration.retention.side_effects import unlisted_copies

EVIDENCE = Checks("audit_trail")


@EVIDENCE.error
def audit_chain_holds(context: CheckContext) -> Finding:
    """No audit record was changed, removed or moved, and no tail was cut off."""
    verdict = verify_recent(context.database, context.anchors)
    return replace(Finding.of(verdict.problems), remember=partial(remember, verdict=verdict))


@EVIDENCE.error
def no_erasure_is_overdue(context: CheckContext) -> Finding:
    """No erasure was refused, has left a copy that nobody accepted, or was forgotten."""
    offenders = """
        -- Each night's run finds anew whether a hold still makes an erasure wait.
        SELECT 'REQ-' || left(replace(id::text, '-', ''), 10) AS id
        FROM upkeep.erasures erasure JOIN upkeep.requests USING (id)
        WHERE state IN ('refused', 'copies_remain')
           OR (state IN ('open', 'held') AND erasure.requested_at < now() - %(nightly_slack)s
               AND NOT EXISTS (SELECT FROM upkeep.audit_records
                               WHERE action = 'erasure_waits' AND at > now() - %(nightly_slack)s
                                 AND details -> 'erasures' ? erasure.id::text))"""
    return context.find(offenders)


@EVIDENCE.error
def no_request_is_near_its_due_date(context: CheckContext) -> Finding:
    """No unfinished request is due within privacy.warn_before_due."""
    offenders = """
        SELECT 'REQ-' || left(replace(id::text, '-', ''), 10) AS id FROM upkeep.requests
        WHERE completed_at IS NULL AND due_at < now() + %(warn_before_due)s
          AND NOT (state = 'held' AND coalesce(
              receipt @> '{{"accepted": [{{"places": ["the hold"]}}]}}', false))"""
    return context.find(offenders)


@EVIDENCE.error
def obligations_are_exported(context: CheckContext) -> Finding:
    """The file obligations.json has the same holds and requests as the database."""
    return Finding.of(differences(context.tx, context.settings))


@EVIDENCE.error
def every_hold_names_a_row(context: CheckContext) -> Finding:
    """Each hold still finds its row. While one does not, no row that it may cover is destroyed."""
    lost = locate_holds(context.tx, map_entries(context.settings)).lost
    return Finding.of([f"{hold.id} ({hold.cause})" for hold in lost])


@EVIDENCE.error
def every_archived_file_is_there(context: CheckContext) -> Finding:
    """Each archived file on record is in its folder, and the key that it needs is known."""
    return missing_archived_files(context)


@EVIDENCE.error
def no_file_waits_for_removal(context: CheckContext) -> Finding:
    """No file of a row that has gone has been waiting for longer than checks.outbox_slack."""
    offenders = """
        SELECT table_name || '.' || field
               || ' (' || coalesce(last_error, 'not tried yet') || ')' AS id
        FROM upkeep.file_removals
        WHERE outcome = 'waiting' AND created_at < now() - %(outbox_slack)s"""
    return context.find(offenders)


@EVIDENCE.warning
def no_row_is_on_hold(context: CheckContext) -> Finding:
    """Rows on legal hold keep their data, and are counted here instead of as overdue."""
    tx, holds = context.tx, [each for each in list_holds(context.tx) if not each.fingerprints]
    names = [
        f"{hold.table_name} {mask_of(tx, context.settings, hold.table).shown(hold.row_key)}"
        for hold in holds[:MOST_IDS]
    ]
    return Finding(len(holds), names)


@EVIDENCE.warning
def every_column_is_classed(context: CheckContext) -> Finding:
    """Every column of a ruled table is classed as personal or not."""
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


@EVIDENCE.warning
def nothing_unclassed_looks_personal(context: CheckContext) -> Finding:
    """No column of the database looks personal, by name or sample, without being classed."""
    classed = {entry.label: entry.known_fields for entry in map_entries(context.settings)}
    examined = examine(context.tx, context.settings.privacy.phone_region, classed)
    return Finding.of(
        [
            f"{each.table.label}.{guess.field} ({guess.kind})"
            for each in examined
            for guess in each.guesses
        ]
    )


@EVIDENCE.warning
def no_trigger_copies_removed_data(context: CheckContext) -> Finding:
    """Each table that gains rows when a rule removes data is listed with that rule."""
    return Finding.of(
        [
            f"{table} ({rule.job})"
            for rule in _rules_at_work(context)
            for table in unlisted_copies(context.tx, rule)
        ]
    )


def _rules_at_work(context: CheckContext) -> list[Rule]:
    settings = context.settings
    enabled = [rule for job, rule in all_rules(settings).items() if settings.job(job).enabled]
    if rules := [rule for rule in enabled if rule.table.exists(context.tx)]:
        return rules
    raise NotApplicableError("there is no ruled table")
