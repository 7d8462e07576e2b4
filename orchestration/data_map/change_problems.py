"""What would make a change fail, or reach further than it says. Nothing here writes."""

from collections.abc import Iterator

from orchestration.common.errors import UsageError
from orchestration.data_map.changes import Change
from orchestration.data_map.fields import Field
from orchestration.data_map.pseudonyms import ERASED, Pseudonyms
from orchestration.data_map.random_values import LEAST_LENGTH, can_be_random
from orchestration.database import Query, Table, Transaction, catalog
from orchestration.database.constants import constant_problems
from orchestration.database.problems import (
    Problem,
    rights_that_triggers_lack,
    statement_problems,
    table_problems,
    unknown_column,
)
from orchestration.database.queries import compose, literal


def access_problems(tx: Transaction, change: Change, *, locks: bool) -> list[Problem]:
    """Locking a row takes the right to update it."""
    table = change.table
    rights = ["SELECT", *(["UPDATE"] if locks or not change.deletes else []), change.command]
    try:
        written = [] if change.deletes else [*change.assignments, *table.on_update]
    except UsageError as error:
        return [Problem(str(error), f"correct [{table.setting}]")]
    problems = table_problems(tx, table, *dict.fromkeys(rights), written=written)
    if table.exists(tx):
        problems += rights_that_triggers_lack(tx, table, change.command)
    return problems


def change_problems(
    tx: Transaction, change: Change, pseudonyms: Pseudonyms, fix: str
) -> list[Problem]:
    """For a table that has no `access_problems`."""
    table = change.table
    if rules := catalog.rewrite_rules(tx, table, change.command):
        text = f"The rule {rules[0]} rewrites each {change.command} on {table.label}"
        return [Problem(f"{text}, so Upkeep cannot tell what it would change", "use a trigger")]
    planned = {**change.chosen_by.parameters([]), "new": "{}"}
    return (
        list(field_problems(tx, table, [*change.personal, *change.set], fix))
        or list(_treatment_problems(tx, change, fix))
        or list(value_problems(tx, change, pseudonyms, fix))
        or statement_problems(
            tx, change.statement(), f"The change to {table.label}", fix, **planned
        )
    )


def value_problems(
    tx: Transaction, change: Change, pseudonyms: Pseudonyms, fix: str
) -> Iterator[Problem]:
    return constant_problems(tx, change.table, _sample_values(tx, change, pseudonyms), fix)


def field_problems(tx: Transaction, table: Table, names: list[str], fix: str) -> Iterator[Problem]:
    columns = catalog.columns(tx, table)
    for part in map(Field.parse, names):
        if part.column not in columns:
            yield unknown_column(table, part.column, columns, fix)
        elif part.path and not columns[part.column].is_json:
            yield Problem(f"{table.label}.{part.column} is not JSON, so it has no path", fix)


def _treatment_problems(tx: Transaction, change: Change, fix: str) -> Iterator[Problem]:
    table, columns = change.table, catalog.columns(tx, change.table)
    if change.deletes:
        return
    written = set(change.assignments)
    for name, how in change.personal.items():
        part = Field.parse(name)
        column, place = columns[part.column], f"{table.label}.{part.column}"
        if column.is_generated and how != "derived":
            yield Problem(f"{place} is generated", 'make it "derived", and scrub its source')
        elif column.is_generated and not written & {*catalog.generated_from(tx, table, name)}:
            yield Problem(f"{place} is generated from columns that stay", "scrub its source too")
        elif how in ("pseudonym", "placeholder") and not part.path and column.category != "S":
            yield Problem(f"{place} is {column.type}, but a pseudonym is text", fix)
        elif how == "random" and not (part.path or can_be_random(column)):
            text = f"{place} is {column.type}, but a random value needs a UUID, bytea, or text"
            yield Problem(f"{text} of {LEAST_LENGTH} characters", fix)
    for name in written & set(table.key_columns):
        yield Problem(f"{table.label}.{name} is the key, and would be overwritten", fix)
    for child in catalog.foreign_keys_to(tx, table):
        if child.follows_update and (both := written & set(child.target_columns)):
            text = f"Changing {table.label}.{min(both)} would cascade into {child.table.label}"
            yield Problem(text, fix)


def _sample_values(tx: Transaction, change: Change, pseudonyms: Pseudonyms) -> dict[str, Query]:
    if change.deletes:
        return {}
    table, values = change.table, dict(change.assignments)
    columns = catalog.columns(tx, table)
    for name, how in change.personal.items():
        if how in ("pseudonym", "placeholder") and name in columns:
            sample = ERASED if how == "placeholder" else str(pseudonyms.of("someone@example.com"))
            if columns[name].max_length and (how == "placeholder" or columns[name].in_unique_index):
                longest = compose("SELECT max(length({})) FROM {}", table.row_key.text, table.sql)
                sample = sample.removesuffix("#") + "#" + "9" * (tx.value(longest) or 1)
            values[name] = literal(sample)
        elif how in ("pseudonym", "random") and name not in columns:
            values.pop(Field.parse(name).column, None)
    return values
