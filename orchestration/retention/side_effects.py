"""What a rule's change would do to rows that it does not list."""

import json
from collections.abc import Iterable, Iterator, Mapping

from orchestration.data_map.changes import Change
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.links import Link, as_setting
from orchestration.database import Transaction, catalog
from orchestration.database.problems import Problem, quoted
from orchestration.database.triggers import TriggeredWrite, triggered_writes
from orchestration.retention.rule import Rule


def delete_problems(
    tx: Transaction, data_map: DataMap, rule: Rule, change: Change
) -> Iterator[Problem]:
    """A key within the rule's table is left to the executor, which judges it row by row."""
    table, is_own = change.table, change is rule.change
    references = [edge.foreign_key for edge in data_map.edges if edge.meaning == "refers_to"]
    for key in catalog.foreign_keys_to(tx, table):
        is_cleared = key in references and key.follows_delete and not key.deletes_along
        if is_cleared or key.table.place == table.place:
            continue
        name = quoted(tx, key.schema, key.name)
        further = f'{{ sql = "…" }} that gives the key of {rule.table.label},'
        declare = (
            f'add [[{rule.table.setting}.related]] with schema = "{key.schema}", '
            f'table = "{key.name}", link = {as_setting(key) if is_own else further} and an action'
        )
        # A second foreign key of a listed table leads to rows that its link does not.
        listed = [
            each
            for each in (rule.related if is_own else rule.changes)
            if each.table.place == key.table.place
            and (not is_own or (each.link and each.link.edge.is_along(key)))
        ]
        if not listed and key.follows_delete:
            yield Problem(f"Deleting from {table.label} would cascade into {name}", declare)
        elif not listed:
            yield Problem(f"Rows that {name} refers to cannot be deleted", declare, "warning")
        elif key.deletes_along and not listed[0].deletes:
            text = f"Deleting from {table.label} would delete the rows of {name}, not scrub them"
            yield Problem(text, f'give it action = "delete" in [[{listed[0].table.setting}]]')


def stranding_problems(data_map: DataMap, rule: Rule) -> Iterator[Problem]:
    """No request and no hold would find rows whose way to their owner is gone."""
    for change in rule.changes:
        for link in data_map.links:
            if _cuts(rule, change, link) and not _takes_along(data_map, rule, change, link):
                member = data_map.table(link.member)
                how = "" if change is rule.change else ' link = { sql = "…" },'
                yield Problem(
                    f"The map hangs {link.member} on {link.owner}, and {rule.job} would leave "
                    "those rows behind, where no request finds them",
                    f'add [[{rule.table.setting}.related]] with schema = "{member.schema}", '
                    f'table = "{member.name}",{how} and an action'
                    + ", or give the rule an archive"
                    * change.deletes,
                )


def writes_by_triggers(tx: Transaction, rule: Rule) -> list[TriggeredWrite]:
    return [
        write
        for change in rule.changes
        for write in triggered_writes(tx, change.table, change.command)
    ]


def unlisted_copies(tx: Transaction, rule: Rule) -> list[str]:
    """Tables that may gain a copy of what the rule removes, and that it leaves as they are."""
    harmless = {entry.label for entry in rule.entries if entry.setting and not entry.has_data}
    inserts = (w.table.label for w in writes_by_triggers(tx, rule) if w.command == "INSERT")
    return sorted(_unlisted(rule, inserts) - harmless)


def unstated_copies(rule: Rule, observed: Mapping[str, bool]) -> list[Problem]:
    """`observed` are the tables that a batch wrote to, and whether each gained rows."""
    gained = (label for label, has_gained in observed.items() if has_gained)
    stated = {entry.label for entry in rule.entries if entry.is_stated}
    return [
        Problem(
            f"A trigger adds rows to {label}, which may be copies of what {rule.job} removes",
            f"list it in [[{rule.table.setting}.related]] to clean it too; or, if it gets no "
            f"personal data, say so with an empty entry for {json.dumps(label)} in [map]",
        )
        for label in sorted(_unlisted(rule, gained) - stated)
    ]


def _unlisted(rule: Rule, labels: Iterable[str]) -> set[str]:
    removes_data = any(change.deletes or change.personal for change in rule.changes)
    return {*labels} - {change.table.label for change in rule.changes} if removes_data else set()


def _cuts(rule: Rule, change: Change, link: Link) -> bool:
    """An archived row still leads to its members, and a foreign key refuses or cascades."""
    if link.owner != change.table.label:
        return False
    if change.deletes:
        return not (link.is_enforced or rule.options.archive)
    return not link.is_enforced and not {*change.personal, *change.set}.isdisjoint(
        link.owner_columns
    )


def _takes_along(data_map: DataMap, rule: Rule, change: Change, link: Link) -> bool:
    member, ends = data_map.table(link.member), (link.member_key, link.owner_key)
    listed = [
        each for each in rule.changes if each.table.place == member.place and each is not change
    ]
    if change is not rule.change:
        return bool(listed)
    edges = (each.link.edge for each in listed if each.link)
    return any(not e.columns or (e.member_key, e.owner_key) == ends for e in edges)
