"""What would make a rule fail or do harm, found before its first write."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.problems import (
    Problem,
    constant_problems,
    index_problems,
    quoted,
    refuse_on_errors,
    require_present,
    statement_problems,
    table_problems,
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


def rule_problems(tx: Transaction, settings: Settings, rule: Rule) -> list[Problem]:
    """Raises NotApplicableError if the rule is switched off or its table is absent."""
    settings.require_enabled(rule.job)
    require_present(tx, rule.table)
    problems = [
        *_absent_needs(rule),
        *(m for step in rule.steps for m in _table_problems(tx, step)),
    ]
    if problems:
        return problems
    fix = f"correct the SQL in [{rule.table.setting}]"
    anything = {"keys": [], "cutoff": datetime.now(UTC), "slack": timedelta(), "zone": "UTC"}
    problems = statement_problems(tx, rule.query(SQL.read_due), "Finding due rows", fix, **anything)
    for step in rule.steps:
        problems += _change_problems(tx, settings, rule, step)
        if step.deletes:
            problems += _cascade_problems(tx, rule, step.table, seen=set())
        if step.link != "id":
            problems += index_problems(tx, step.table, step.link)
    return problems + (rule.mail.problems(tx, rule.reads) if rule.mail else [])


def require_readable(tx: Transaction, rule: Rule) -> None:
    """What a check needs: all of the rule's rows in sight."""
    require_present(tx, rule.table)
    refuse_on_errors(_absent_needs(rule))
    refuse_on_errors(problem for step in rule.steps for problem in table_problems(tx, step.table))


def likely_refusals(
    tx: Transaction, settings: Settings, rule: Rule, keys: list[str]
) -> Iterator[Problem]:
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
                yield Problem(problem, "relax it, or correct those rows", "warning")


def _absent_needs(rule: Rule) -> Iterator[Problem]:
    for column in rule.needs:
        if not rule.table.has(column):
            yield Problem(
                f"{rule.job} needs {column}, which is declared absent",
                f"map it in [{rule.table.setting}], or set jobs.{rule.job}.enabled = false",
            )


def _table_problems(tx: Transaction, step: Step) -> list[Problem]:
    # Locking a row takes the right to update it.
    locks = step.link == "id" or not step.deletes
    rights = ["SELECT", *(["UPDATE"] if locks else []), *(["DELETE"] if step.deletes else [])]
    return table_problems(tx, step.table, *rights)


def _change_problems(tx: Transaction, settings: Settings, rule: Rule, step: Step) -> list[Problem]:
    table, columns = step.table, catalog.columns(tx, step.table)
    fix = f"change what is written in [{table.setting}] or in `set` under [jobs.{rule.job}]"
    if rule.job in settings.rules or step.link != "id":
        fix = f"change what is written in [{table.setting}]"
    try:
        assignments = step.fixed_assignments()
    except UsageError as error:
        return [Problem(str(error), fix)]
    if unknown := sorted({*assignments, *step.personal} - set(columns)):
        return [unknown_column(table, column, columns, fix) for column in unknown]
    if not (step.deletes or assignments or step.pseudonym_columns):
        return [
            Problem(f"{rule.job} has no column to write", f"give it `set` in [jobs.{rule.job}]")
        ]
    for column in step.pseudonym_columns:
        sample = str(Pseudonyms(settings).of("someone@example.com"))
        if columns[column].in_unique_index and columns[column].max_length:
            longest = compose("SELECT max(length({}::text)) FROM {}", table.key, table.sql)
            sample += "#" + "9" * (tx.value(longest) or 1)
        assignments[column] = literal(sample)
    return list(constant_problems(tx, table, assignments, fix)) or statement_problems(
        tx, step.statement, f"The change to {table.label}", fix, keys=[], new="{}"
    )


def _cascade_problems(
    tx: Transaction, rule: Rule, table: Table, seen: set[str]
) -> Iterator[Problem]:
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
            yield Problem(f"Deleting from {table.label} would cascade into {name}", declare)
        elif known is None:
            yield Problem(f"Rows that {name} refers to cannot be deleted", declare, "warning")
        elif child.follows_delete and known.label not in seen:
            yield from _cascade_problems(tx, rule, known, seen)
