"""What would make a rule fail or do harm, found before its first write."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from orchestration.data_map.change_problems import access_problems, change_problems, field_problems
from orchestration.data_map.changes import Change
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.problems import (
    Problem,
    has_error,
    missing_index,
    refuse_on_errors,
    require_present,
    statement_problems,
    table_problems,
)
from orchestration.retention.rule import Rule
from orchestration.retention.side_effects import delete_problems, stranding_problems
from orchestration.settings import Settings

SQL = Queries(__file__)


def rule_problems(tx: Transaction, settings: Settings, rule: Rule) -> list[Problem]:
    """Raises NotApplicableError if the rule is switched off or its table is absent."""
    settings.require_enabled(rule.job)
    require_present(tx, rule.table)
    problems = list(_absent_needs(rule))
    for change in rule.changes:
        problems += access_problems(tx, change, locks=not change.link)
    of_mail = rule.mail.problems(tx, rule.reads) if rule.mail else []
    if has_error(problems):
        return problems + [each for each in of_mail if each.grant]
    rule = rule.linked(tx)
    problems += [each for change in rule.related for each in _link_problems(tx, rule, change)]
    if has_error(problems):
        return problems
    anything = {"cutoff": datetime.now(UTC), "slack": timedelta(), "zone": "UTC"}
    problems += statement_problems(
        tx,
        rule.query(SQL.read_due),
        "Finding due rows",
        f"correct the SQL in [{rule.table.setting}]",
        **rule.table.row_key.parameters([]),
        **anything,
    )
    data_map = rule.graph(tx)
    problems += stranding_problems(data_map, rule)
    for change in rule.changes:
        problems += _change_problems(tx, settings, rule, change)
        if change.deletes:
            problems += delete_problems(tx, data_map, rule, change)
        if change.deletes and rule.options.archive:
            problems += _unarchived_columns(tx, change.table)
    return problems + of_mail


def require_readable(tx: Transaction, rule: Rule) -> None:
    """What a check needs: all of the rule's rows in sight."""
    require_present(tx, rule.table)
    refuse_on_errors(_absent_needs(rule))
    refuse_on_errors(problem for each in rule.changes for problem in table_problems(tx, each.table))


def _absent_needs(rule: Rule) -> Iterator[Problem]:
    for column in rule.needs:
        if not rule.table.has(column):
            yield Problem(
                f"{rule.job} needs {column}, which is declared absent",
                f"map it in [{rule.table.setting}], or set jobs.{rule.job}.enabled = false",
            )


def _change_problems(
    tx: Transaction, settings: Settings, rule: Rule, change: Change
) -> list[Problem]:
    fix = f"change what is written in [{change.table.setting}]"
    if rule.job not in settings.rules and not change.link:
        fix += f" or in `set` under [jobs.{rule.job}]"
    if not (change.deletes or change.assignments):
        return [
            Problem(f"{rule.job} has no column to write", f"give it `set` in [jobs.{rule.job}]")
        ]
    return change_problems(tx, change, Pseudonyms(settings), fix)


def _link_problems(tx: Transaction, rule: Rule, change: Change) -> Iterator[Problem]:
    if not (link := change.link):
        return
    ends, owner, fix = link.edge, link.owner, f"correct `link` in [[{change.table.setting}]]"
    unknown = [
        *field_problems(
            tx, change.table, [*ends.columns, *(link.given.when if link.given else ())], fix
        ),
        *field_problems(tx, owner, list(ends.owner_columns), fix),
    ]
    keys = [owner.key_columns, *catalog.unique_keys(tx, owner)]
    if unknown:
        yield from unknown
    elif ends.owner_points:
        if not rule.change.deletes:
            text = f"{ends.member} goes with its last owner, and this rule deletes none"
            yield Problem(text, "give that table a rule of its own")
    elif not any({*key} <= {*ends.owner_columns} for key in keys):
        place = f"{owner.label}.{', '.join(ends.owner_columns)}"
        yield Problem(f"{place} is not unique, so the link would reach other rows' data", fix)
    else:
        yield from missing_index(tx, change.table, ends.columns)


def _unarchived_columns(tx: Transaction, table: Table) -> Iterator[Problem]:
    for place in [] if table.only else catalog.columns_of_heirs(tx, table)[:1]:
        yield Problem(
            f"{place} is not a column of {table.label}, so the archive would lose it",
            f"set only = true in [{table.setting}], and give that table a rule of its own",
        )
