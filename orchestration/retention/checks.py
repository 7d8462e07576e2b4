"""Checks on a rule's table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from orchestration.audit.checks import Check, CheckContext, Checks, Finding
from orchestration.common.errors import NotApplicableError
from orchestration.data_map.changes import Change
from orchestration.data_map.fields import Field
from orchestration.data_map.key_masks import mask_of
from orchestration.database.problems import require_present
from orchestration.database.queries import Queries, Query, compose, join
from orchestration.retention.preflight import require_readable
from orchestration.retention.rule import Rule
from orchestration.settings import Settings

SQL = Queries(__file__)


def own_rule_checks(rule: Rule) -> Checks:
    checks = Checks(rule.asset, rule.job, prefix=f"{rule.job}_")

    @checks.error
    def is_not_overdue(context: CheckContext) -> Finding:
        """No row has been due for longer than a night."""
        offenders = """
            SELECT id FROM {rows} item
            WHERE pending AND counts_from < now() - %(period)s - %(nightly_slack)s"""
        return overdue_rows(rule, context, offenders)

    @checks.warning
    def has_a_time_for_every_row(context: CheckContext) -> Finding:
        """A row whose time is NULL, or a placeholder such as 1970-01-01, is never due."""
        offenders = "SELECT id FROM {rows} item WHERE pending AND counts_from IS NULL"
        return noted_rows(rule, context, offenders)

    if rule.writes_pseudonyms:

        @checks.warning
        def pseudonyms_are_keyed(context: CheckContext) -> Finding:
            """No row holds a plain hash, against which anyone could test a guessed address."""
            return plain_hashes(rule, context)

    return checks


def progress_checks(settings: Settings, rule: Rule) -> list[Check]:
    """Every rule has these. In Dagster they go without a prefix, since the asset names the rule."""
    checks = Checks(rule.asset, rule.job, prefix=(prefix := f"{rule.job}_"))

    @checks.warning
    def is_finished(context: CheckContext) -> Finding:
        """No row is left that a limit, a lock or a refusal kept a run from taking."""
        tx = context.tx
        require_readable(tx, rule)
        if not tx.value(SQL.has_run, job=rule.job):
            raise NotApplicableError(f"{rule.job} has not run yet")
        if not (cutoff := tx.value(SQL.unfinished_until, job=rule.job)):
            return Finding(0, [])
        held = held_keys(rule, context) if rule.destroys else []
        return find_rows(rule, context, rule.linked(tx).query(SQL.due_keys), held, cutoff=cutoff)

    # Dagster's own freshness policy would be content with a backfill of any day.
    if settings.is_live(rule.job):

        @checks.warning
        def is_fresh(context: CheckContext) -> Finding:
            """Within checks.nightly_slack a run has covered its own day,
            and no limit cut it short.
            """
            require_present(context.tx, rule.table)
            if not context.tx.value(SQL.has_caught_up, job=rule.job):
                raise NotApplicableError(f"{rule.job} has not caught up yet")
            offenders = """
                SELECT 'last caught up at ' || to_char(at, 'YYYY-MM-DD HH24:MI "UTC"') AS id
                FROM upkeep.job_successes
                WHERE job = %(job)s AND at < now() - %(nightly_slack)s"""
            return context.find(offenders, job=rule.job)

    return [replace(each, name_on_asset=each.name.removeprefix(prefix)) for each in checks]


def overdue_rows(rule: Rule, context: CheckContext, offenders: str) -> Finding:
    """`offenders` selects the `id` of rows from {rows}. Held rows are counted apart."""
    return _look(rule, offenders, context, holds_excuse=rule.destroys)


def noted_rows(rule: Rule, context: CheckContext, offenders: str) -> Finding:
    """As `overdue_rows`, but a hold excuses no row."""
    return _look(rule, offenders, context, holds_excuse=False)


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


def _look(rule: Rule, offenders: str, context: CheckContext, *, holds_excuse: bool) -> Finding:
    require_readable(context.tx, rule)
    held = held_keys(rule, context) if holds_excuse else []
    pending = compose("true")
    if rule.until_scrubbed:
        pending = in_row_or_related(rule.linked(context.tx), lambda change: change.is_unscrubbed)
    return find_rows(rule, context, compose(offenders, rows=rule.rows(pending=pending)), held)


def plain_hashes(rule: Rule, context: CheckContext) -> Finding:
    def has_one(change: Change) -> Query:
        fields = map(Field.parse, change.fields_with("pseudonym"))
        tests = (part.has(partial(compose, "{}::text ^@ 'sha256:'")) for part in fields)
        return join(" OR ", [compose("false"), *tests])

    require_readable(context.tx, rule)
    rows = rule.table.view(has_plain_hash=in_row_or_related(rule.linked(context.tx), has_one))
    return find_rows(rule, context, compose("SELECT id FROM {} item WHERE has_plain_hash", rows))
