"""Checks on a rule's table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from orchestration.checks import Check, CheckContext, Finding
from orchestration.data_map.key_masks import mask_of
from orchestration.database.queries import Query, Template
from orchestration.holds.protection import Protection
from orchestration.retention.preflight import require_readable
from orchestration.retention.rule import Rule


def overdue_check(rule: Rule, name: str, description: str, offenders: Template) -> Check:
    """`offenders` selects the `id` of rows from {rows}. Held rows are counted apart."""
    look = partial(_look, rule, offenders, holds_excuse=rule.destroys)
    return Check(name, rule.asset, "ERROR", description, look, rule.job)


def warning_check(rule: Rule, name: str, description: str, offenders: Template) -> Check:
    look = partial(_look, rule, offenders, holds_excuse=False)
    return Check(name, rule.asset, "WARN", description, look, rule.job)


def held_keys(rule: Rule, context: CheckContext) -> list[str]:
    return list(
        Protection(context.tx, rule.data_map).blocking(context.tx, rule.linked(context.tx).changes)
    )


def find_rows(
    rule: Rule, context: CheckContext, offenders: Query, held: Sequence[str] = ()
) -> Finding:
    """For a query that selects the `id` of rows of the rule's table."""
    found = context.find(offenders, held, period=rule.period)
    return replace(found, ids=mask_of(context.tx, context.settings, rule.table).each(found.ids))


def _look(rule: Rule, offenders: Template, context: CheckContext, *, holds_excuse: bool) -> Finding:
    require_readable(context.tx, rule)
    held = held_keys(rule, context) if holds_excuse else []
    return find_rows(rule, context, offenders.format(rows=rule.rows()), held)
