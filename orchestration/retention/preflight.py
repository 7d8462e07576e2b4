"""What would make a rule fail or do harm, found before its first write."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from orchestration.data_map.change_problems import access_problems, change_problems, field_problems
from orchestration.data_map.changes import Change
from orchestration.data_map.link_ends import Ends, link_setting
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.problems import (
    Problem,
    has_error,
    missing_index,
    quoted,
    refuse_on_errors,
    require_present,
    statement_problems,
    table_problems,
)
from orchestration.database.triggers import TriggeredWrite, triggered_writes
from orchestration.retention.rule import Rule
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
    problems += [each for change in rule.related for each in _link_problems(tx, change)]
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
    for change in rule.changes:
        problems += _change_problems(tx, settings, rule, change)
        if change.deletes:
            problems += _cascade_problems(tx, rule, change.table, seen=set())
        if change.deletes and rule.options.archive:
            problems += _unarchived_columns(tx, change.table)
    return problems + of_mail


def require_readable(tx: Transaction, rule: Rule) -> None:
    """What a check needs: all of the rule's rows in sight."""
    require_present(tx, rule.table)
    refuse_on_errors(_absent_needs(rule))
    refuse_on_errors(problem for each in rule.changes for problem in table_problems(tx, each.table))


def writes_by_triggers(tx: Transaction, rule: Rule) -> list[TriggeredWrite]:
    return [
        write
        for change in rule.changes
        for write in triggered_writes(tx, change.table, change.command)
    ]


def unlisted_copies(tx: Transaction, rule: Rule) -> list[str]:
    """Tables that gain a row, perhaps a copy, when the rule removes data, and that it leaves."""
    if not any(change.deletes or change.personal for change in rule.changes):
        return []
    listed = {change.table.label for change in rule.changes}
    listed |= {
        e.label for e in rule.data_map if e.setting and not (e.personal or e.on_erasure == "delete")
    }
    inserts = (write for write in writes_by_triggers(tx, rule) if write.command == "INSERT")
    return sorted({write.table.label for write in inserts} - listed)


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


def _link_problems(tx: Transaction, change: Change) -> Iterator[Problem]:
    if not (link := change.link):
        return
    ends, owner, fix = link.ends, link.owner, f"correct `link` in [[{change.table.setting}]]"
    unknown = [
        *field_problems(tx, change.table, list(ends.columns), fix),
        *field_problems(tx, owner, list(ends.owner_columns), fix),
    ]
    keys = [owner.key_columns, *catalog.unique_keys(tx, owner)]
    if unknown:
        yield from unknown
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


def _cascade_problems(
    tx: Transaction, rule: Rule, table: Table, seen: set[str]
) -> Iterator[Problem]:
    seen.add(table.label)
    for child in catalog.foreign_keys_to(tx, table):
        name = quoted(tx, child.schema, child.name)
        further = f'link = {{ sql = "…" }} that gives the key of {rule.table.label},'
        link = link_setting(child) if table is rule.table else further
        declare = (
            f'add [[{rule.table.setting}.related]] with schema = "{child.schema}", '
            f'table = "{child.name}", {link} and an action'
        )
        listed = next(
            (each for each in rule.related if _covers(each, child, table is rule.table)), None
        )
        if listed is None and child.follows_delete:
            yield Problem(f"Deleting from {table.label} would cascade into {name}", declare)
        elif listed is None:
            yield Problem(f"Rows that {name} refers to cannot be deleted", declare, "warning")
        elif child.deletes_along and child.table.place == table.place:
            text = f"Deleting from {table.label} would cascade through it to any depth"
            yield Problem(text, "change that foreign key to ON DELETE RESTRICT or SET NULL")
        elif child.deletes_along and not listed.deletes:
            text = f"Deleting from {table.label} would delete the rows of {name}, not scrub them"
            yield Problem(text, f'give it action = "delete" in [[{listed.table.setting}]]')
        elif child.deletes_along and listed.table.label not in seen:
            yield from _cascade_problems(tx, rule, listed.table, seen)


def _covers(related: Change, key: catalog.ForeignKey, is_direct: bool) -> bool:
    """A second foreign key of a listed table leads to rows that its link does not."""
    is_along_it = related.link is not None and related.link.ends == Ends.along(key)
    return related.table.place == key.table.place and (is_along_it or not is_direct)
