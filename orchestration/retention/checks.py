"""Checks on a rule's table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from orchestration.audit.checks import Check, CheckContext, Finding
from orchestration.common.errors import NotApplicableError
from orchestration.data_map.changes import Change
from orchestration.data_map.fields import Field
from orchestration.data_map.key_masks import mask_of
from orchestration.database.problems import require_present
from orchestration.database.queries import Queries, Query, Template, compose, join
from orchestration.retention.preflight import require_readable
from orchestration.retention.rule import Rule
from orchestration.settings import Settings

SQL = Queries(__file__)


def overdue_check(rule: Rule, name: str, description: str, offenders: Template) -> Check:
    """`offenders` selects the `id` of rows from {rows}. Held rows are counted apart."""
    look = partial(_look, rule, offenders, holds_excuse=rule.destroys)
    return Check(name, rule.asset, "ERROR", description, look, rule.job)


def warning_check(rule: Rule, name: str, description: str, offenders: Template) -> Check:
    look = partial(_look, rule, offenders, holds_excuse=False)
    return Check(name, rule.asset, "WARN", description, look, rule.job)


def keyed_check(rule: Rule, name: str) -> Check:
    fact = "No row holds a plain hash, against which anyone could test a guessed address."
    return Check(name, rule.asset, "WARN", fact, partial(_plain_hashes, rule), rule.job)


def in_row_or_related(rule: Rule, test: Callable[[Change], Query]) -> Query:
    """True for a row of a linked rule if it passes the test, or one of its related rows does."""
    in_related = [
        compose(
            "({}) IN (SELECT {} FROM {} WHERE {} AND ({}))",
            *(join(", ", end) for end in change.link.ends()),
            change.table.sql,
            change.chosen_by.is_set,
            test(change),
        )
        for change in rule.related
        if change.link
    ]
    return compose("({})", join(" OR ", [test(rule.change), *in_related]))


def held_keys(rule: Rule, context: CheckContext) -> list[str]:
    tx = context.tx
    return list(rule.protection(tx, context.settings).blocking(tx, rule.linked(tx).changes))


def find_rows(
    rule: Rule, context: CheckContext, offenders: Query, held: Sequence[str] = (), **more: object
) -> Finding:
    """For a query that selects the `id` of rows of the rule's table."""
    found = context.find(offenders, held, period=rule.period, **more)
    return replace(found, ids=mask_of(context.tx, context.settings, rule.table).each(found.ids))


def _look(rule: Rule, offenders: Template, context: CheckContext, *, holds_excuse: bool) -> Finding:
    require_readable(context.tx, rule)
    held = held_keys(rule, context) if holds_excuse else []
    pending = compose("true")
    if rule.until_scrubbed:
        pending = in_row_or_related(rule.linked(context.tx), lambda change: change.is_unscrubbed)
    return find_rows(rule, context, offenders.format(rows=rule.rows(pending=pending)), held)


def _plain_hashes(rule: Rule, context: CheckContext) -> Finding:
    def has_one(change: Change) -> Query:
        fields = map(Field.parse, change.fields_with("pseudonym"))
        tests = (part.has(partial(compose, "{}::text ^@ 'sha256:'")) for part in fields)
        return join(" OR ", [compose("false"), *tests])

    require_readable(context.tx, rule)
    rows = rule.table.view(has_plain_hash=in_row_or_related(rule.linked(context.tx), has_one))
    return find_rows(rule, context, SQL.unkeyed.format(rows=rows))


def progress_checks(settings: Settings, rule: Rule) -> Iterator[Check]:
    """Dagster's own freshness policy would be content with a backfill of any day."""
    fact = "No row is left that a limit, a lock or a refusal kept a run from taking."
    name = "is_finished"
    yield Check(
        f"{rule.job}_{name}", rule.asset, "WARN", fact, partial(_left, rule), rule.job, name
    )
    if settings.is_live(rule.job):
        fact = (
            "Within checks.nightly_slack a run has covered its own day, and no limit cut it short."
        )
        name = "is_fresh"
        yield Check(
            f"{rule.job}_{name}", rule.asset, "WARN", fact, partial(_stale, rule), rule.job, name
        )


def _stale(rule: Rule, context: CheckContext) -> Finding:
    require_present(context.tx, rule.table)
    if not context.tx.value(SQL.has_caught_up, job=rule.job):
        raise NotApplicableError(f"{rule.job} has not caught up yet")
    return context.find(SQL.stale, job=rule.job)


def _left(rule: Rule, context: CheckContext) -> Finding:
    """A day that an earlier run had finished stays materialized, so this shows the rest."""
    tx = context.tx
    require_readable(tx, rule)
    if not tx.value(SQL.has_run, job=rule.job):
        raise NotApplicableError(f"{rule.job} has not run yet")
    if not (cutoff := tx.value(SQL.unfinished_until, job=rule.job)):
        return Finding(0, [])
    held = held_keys(rule, context) if rule.destroys else []
    return find_rows(rule, context, rule.linked(tx).query(SQL.due_keys), held, cutoff=cutoff)
