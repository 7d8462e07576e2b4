"""What would make a rule fail or do harm, found before its first write."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.fit import (
    Misfit,
    constant_misfits,
    index_misfits,
    quoted,
    require_fit,
    require_present,
    statement_misfits,
    table_misfits,
    unknown_column,
)
from orchestration.database.queries import compose, expression, identifier, join, literal
from orchestration.errors import UsageError
from orchestration.retention.pseudonyms import Pseudonyms
from orchestration.retention.rule import Rule
from orchestration.retention.steps import Step
from orchestration.settings import Settings

SQL = Queries(__file__)
_SAMPLE = 1000


def rule_misfits(tx: Transaction, settings: Settings, rule: Rule) -> list[Misfit]:
    """Raises NotApplicableError if the rule is switched off or its table is absent."""
    settings.require_enabled(rule.job)
    require_present(tx, rule.table)
    misfits = [*_absent_needs(rule), *(m for step in rule.steps for m in _table_misfits(tx, step))]
    if misfits:
        return misfits
    mend = f"correct the SQL in [{rule.table.setting}]"
    anything = {"keys": [], "cutoff": datetime.now(UTC), "slack": timedelta()}
    misfits = statement_misfits(tx, rule.query(SQL.read_due), "Finding due rows", mend, **anything)
    for step in rule.steps:
        misfits += _change_misfits(tx, settings, rule, step)
        if step.deletes:
            misfits += _cascade_misfits(tx, rule, step.table, seen=set())
        if step.link != "id":
            misfits += index_misfits(tx, step.table, step.link)
    return misfits + (rule.mail.misfits(tx, rule.reads) if rule.mail else [])


def require_readable(tx: Transaction, rule: Rule) -> None:
    """What a check needs: all of the rule's rows in sight."""
    require_present(tx, rule.table)
    require_fit(_absent_needs(rule))
    require_fit(misfit for step in rule.steps for misfit in table_misfits(tx, step.table))


def likely_refusals(
    tx: Transaction, settings: Settings, rule: Rule, keys: list[str]
) -> Iterator[Misfit]:
    """Constraints that would refuse some of these rows, judged on a sample."""
    for step in rule.steps:
        if step.deletes:
            continue
        table = step.table
        new = step.fixed_assignments() | {
            column: compose(
                "CASE WHEN btrim({}::text) <> '' THEN {} END",
                identifier(column),
                literal(Pseudonyms(settings).of("someone@example.com")),
            )
            for column in step.pseudonym_columns
        }
        columns = catalog.columns(tx, table)
        changed = [
            compose("CAST({} AS {}) AS {}", new[name], catalog.type_of(column), identifier(name))
            if name in new
            else identifier(name)
            for name, column in columns.items()
        ]
        tests = {
            f"The constraint {check.name} on {table.label}": expression(check.condition)
            for check in catalog.check_constraints(tx, table)
            if set(check.columns) & set(new)
        } | {
            f"NOT NULL on {table.label}.{name}": compose("{} IS NOT NULL", identifier(name))
            for name in new
            if columns[name].not_null
        }
        count = (
            "SELECT count(*) FROM (SELECT {} FROM {} WHERE {} = ANY (%(keys)s)) new WHERE NOT ({})"
        )
        for what, test in tests.items():
            query = compose(count, join(", ", changed), table.sql, table.read(step.link), test)
            if refused := tx.value(query, keys=keys[:_SAMPLE]):
                problem = f"{what} would refuse {refused} rows of the next batch"
                yield Misfit(problem, "relax it, or correct those rows", "warning")


def _absent_needs(rule: Rule) -> Iterator[Misfit]:
    for column in rule.needs:
        if not rule.table.has(column):
            yield Misfit(
                f"{rule.job} needs {column}, which is declared absent",
                f"map it in [{rule.table.setting}], or set jobs.{rule.job}.enabled = false",
            )


def _table_misfits(tx: Transaction, step: Step) -> list[Misfit]:
    # Locking a row takes the right to update it.
    locks = step.link == "id" or not step.deletes
    rights = ["SELECT", *(["UPDATE"] if locks else []), *(["DELETE"] if step.deletes else [])]
    return table_misfits(tx, step.table, *rights)


def _change_misfits(tx: Transaction, settings: Settings, rule: Rule, step: Step) -> list[Misfit]:
    table, columns = step.table, catalog.columns(tx, step.table)
    mend = f"change what is written in [{table.setting}] or in `set` under [jobs.{rule.job}]"
    if rule.job in settings.rules or step.link != "id":
        mend = f"change what is written in [{table.setting}]"
    try:
        assignments = step.fixed_assignments()
    except UsageError as error:
        return [Misfit(str(error), mend)]
    if unknown := sorted({*assignments, *step.personal} - set(columns)):
        return [unknown_column(table, column, columns, mend) for column in unknown]
    if not (step.deletes or assignments or step.pseudonym_columns):
        return [Misfit(f"{rule.job} has no column to write", f"give it `set` in [jobs.{rule.job}]")]
    for column in step.pseudonym_columns:
        sample = str(Pseudonyms(settings).of("someone@example.com"))
        if columns[column].in_unique_index and columns[column].max_length:
            longest = compose("SELECT max(length({}::text)) FROM {}", table.key, table.sql)
            sample += "#" + "9" * (tx.value(longest) or 1)
        assignments[column] = literal(sample)
    return list(constant_misfits(tx, table, assignments, mend)) or statement_misfits(
        tx, step.statement, f"The change to {table.label}", mend, keys=[], new="{}"
    )


def _cascade_misfits(tx: Transaction, rule: Rule, table: Table, seen: set[str]) -> Iterator[Misfit]:
    seen.add(table.label)
    declared = {(step.table.schema, step.table.name): step.table for step in rule.related}
    for child in catalog.referencing_tables(tx, table):
        known = declared.get((child.schema, child.name))
        name = quoted(tx, child.schema, child.name)
        declare = (
            f'add [[{rule.table.setting}.related]] with schema = "{child.schema}", '
            f'table = "{child.name}", link = "{child.column_name}" and an action'
        )
        if known is None and child.follows_delete:
            yield Misfit(f"Deleting from {table.label} would cascade into {name}", declare)
        elif known is None:
            yield Misfit(f"Rows that {name} refers to cannot be deleted", declare, "warning")
        elif child.follows_delete and known.label not in seen:
            yield from _cascade_misfits(tx, rule, known, seen)
