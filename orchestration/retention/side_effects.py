"""What a rule's change would do to rows that it does not list."""

import json
from collections.abc import Iterable, Iterator, Mapping

from orchestration.common.wording import listed
from orchestration.data_map.changes import Change
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.erased import treatments_of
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
        named = [
            each
            for each in (rule.related if is_own else rule.changes)
            if each.table.place == key.table.place
            and (not is_own or (each.link and each.link.edge.is_along(key)))
        ]
        if not named and key.follows_delete:
            effect = "cascade into" if key.deletes_along else "set NULL in"
            yield Problem(f"Deleting from {table.label} would {effect} {name}", declare)
        elif not named:
            yield Problem(f"Rows that {name} refers to cannot be deleted", declare, "warning")
        elif key.deletes_along and not named[0].deletes:
            text = f"Deleting from {table.label} would delete the rows of {name}, not scrub them"
            yield Problem(text, f'give it action = "delete" in [[{named[0].table.setting}]]')


def stranding_problems(data_map: DataMap, rule: Rule) -> Iterator[Problem]:
    """No request and no hold would find rows whose way to their owner is gone."""
    for change in rule.changes:
        for link in data_map.links:
            if not _cuts(rule, change, link):
                continue
            entry, along = data_map.entries[link.member], _along(data_map, rule, change, link)
            left = {*treatments_of(entry)}.difference(*(each.personal for each in along))
            if along and left and entry.setting and not any(each.deletes for each in along):
                yield Problem(
                    f"{rule.job} would leave {link.member}.{listed(sorted(left))} behind, "
                    "where no request finds it",
                    f"add it to `personal` in [[{along[0].table.setting}]]",
                )
            elif not along:
                member = entry.table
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
        is_tree = link.member == link.owner  # judged row by row
        return not (link.is_enforced or rule.options.archive or is_tree)
    return not link.is_enforced and not {*change.personal, *change.set}.isdisjoint(
        link.owner_columns
    )


def _along(data_map: DataMap, rule: Rule, change: Change, link: Link) -> list[Change]:
    """The rule's changes to the link's members."""
    member, ends = data_map.table(link.member), (link.member_key, link.owner_key)

    def follows(edge: Link) -> bool:
        return not edge.columns or (edge.member_key, edge.owner_key) == ends

    return [
        each
        for each in rule.changes
        if each.table.place == member.place and each is not change
        if change is not rule.change or (each.link and follows(each.link.edge))
    ]
