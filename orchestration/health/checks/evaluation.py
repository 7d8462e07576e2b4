"""Runs checks, puts the results on record, and alerts when one turns red or green."""

from collections.abc import Sequence
from functools import partial

import psycopg

from orchestration.audit import Actor, record
from orchestration.audit.checks import Check, CheckContext, Finding
from orchestration.audit.verification import Anchors
from orchestration.common.errors import NotApplicableError, UpkeepError
from orchestration.common.redaction import describe
from orchestration.common.wording import listed
from orchestration.database import Database, Transaction
from orchestration.database.giving_way import patiently
from orchestration.database.problems import refuse_on_errors
from orchestration.health.checks.catalogue import all_checks
from orchestration.health.known_tables import lost_tables, remember_tables
from orchestration.health.status import RED_CHECK, red_checks
from orchestration.outbox import Alert, queue_alerts
from orchestration.outbox.alerts import begin_trouble, end_trouble
from orchestration.presets import all_rules
from orchestration.settings import Settings

_CANNOT_LOOK = "cannot look: "  # how that trouble's name begins
_ABOUT_EVERY_RULED_TABLE = ("every_column_is_classed", "no_trigger_copies_removed_data")


def evaluate_checks(
    database: Database,
    settings: Settings,
    checks: Sequence[Check],
    anchors: Anchors = lambda _: [],
) -> tuple[dict[Check, Finding], dict[str, str]]:
    """Return the findings, and by name the reasons of checks that had nothing to look at."""
    findings, skipped = {}, {}
    for check in checks:
        try:
            with database.transaction(read_only=True) as tx:
                context = CheckContext(tx, database, settings, anchors)
                findings[check] = patiently(partial(_look, check, context))
        except NotApplicableError as reason:
            skipped[check.name] = str(reason)
        except (UpkeepError, psycopg.DatabaseError) as error:
            findings[check] = Finding(0, [], error=describe(error))
    return findings, skipped


def run_checks(
    database: Database,
    settings: Settings,
    actor: Actor,
    checks: Sequence[Check],
    anchors: Anchors = lambda _: [],
) -> tuple[dict[Check, Finding], dict[str, str]]:
    """Evaluate the checks, put the results on record, and alert on what has changed."""
    findings, skipped = evaluate_checks(database, settings, checks, anchors)
    with database.transaction() as tx:
        remember_tables(tx, settings)
        results = {
            check.name: {"passed": found.passed, "severity": check.severity, "count": found.count}
            | ({"error": found.error} if found.error else {})
            for check, found in findings.items()
        }
        record(tx, actor, "checked", details=results)
        for found in findings.values():
            found.remember(tx)
        alerts = [_news(tx, check, found) for check, found in findings.items()]
        queue_alerts(tx, settings, actor, list(filter(None, alerts)))
        # A check that can no longer turn green would count as red for ever.
        current = {check.name for check in all_checks(settings)} - set(skipped)
        for name in set(red_checks(tx)) - current:
            end_trouble(tx, RED_CHECK + name)
            end_trouble(tx, _CANNOT_LOOK + name)
    return findings, skipped


def _look(check: Check, context: CheckContext) -> Finding:
    tx, settings = context.tx, context.settings
    if check.job:
        refuse_on_errors(lost_tables(tx, settings, check.job))
    try:
        return check.look(context)
    except NotApplicableError:
        if check.name in _ABOUT_EVERY_RULED_TABLE:
            for job in all_rules(settings):
                refuse_on_errors(lost_tables(tx, settings, job))
        raise


def _news(tx: Transaction, check: Check, found: Finding) -> Alert | None:
    trouble = RED_CHECK + check.name
    if check.severity != "ERROR":
        return None
    # That a check cannot look is news, even if it was red already.
    if not found.error:
        end_trouble(tx, _CANNOT_LOOK + check.name)
    has_new_error = found.error and begin_trouble(tx, _CANNOT_LOOK + check.name)
    if found.passed:
        return Alert("CHECK RECOVERED", {"Check": check.name}) if end_trouble(tx, trouble) else None
    if not (begin_trouble(tx, trouble) or has_new_error):
        return None
    facts = (
        {"Error": found.error}
        if found.error
        else {"Found": found.count, "Ids": listed(found.ids, total=found.count)}
    )
    advice = f"This should hold, and does not: {check.description}"
    return Alert(
        "CHECK FAILED", {"Check": check.name, **facts}, advice, "upkeep run check_compliance"
    )
