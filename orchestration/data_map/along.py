"""The rows that go along with those of a rule, by its `related`."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import psycopg

from orchestration.common.errors import UsageError
from orchestration.data_map.changes import Change
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.executor import Task
from orchestration.data_map.links import Link
from orchestration.data_map.related import RelatedLink
from orchestration.database import Queries, Transaction, catalog
from orchestration.database.queries import compose
from orchestration.database.selecting import select_keys

SQL = Queries(__file__)


def linked_changes(
    tx: Transaction, entries: Sequence[MapEntry], related: Sequence[Change]
) -> Iterator[Change]:
    """Each change with the edge that it names, or with every edge between the two tables."""
    keys = catalog.with_keys_of_kin(tx, catalog.foreign_keys(tx)) if related else []
    for change in related:
        link = change.link
        assert link
        edge = link.found or link.as_edge(keys)
        for each in [edge] if edge else _stated(DataMap.load(tx, entries), link):
            each.require_followable()
            found = replace(link, found=each, compares_text=_differ_in_type(tx, link, each))
            yield replace(change, link=found, by=each.member_key)


def chosen_for(
    tx: Transaction, data_map: DataMap, change: Change, keys: Collection[str]
) -> Collection[str]:
    """As `Change.choose`, but an owned row stays while any other row points at it."""
    chosen = change.choose(tx, keys)
    if not (change.link and change.link.edge.owner_points):
        return chosen
    table, end, owner = change.table, change.chosen_by, change.link.owner
    # Otherwise two batches could each leave the row to the other.
    lock = compose("SELECT FROM {} WHERE {} FOR UPDATE", table.sql, end.matches())
    tx.run(lock, **end.parameters(chosen))
    left, ours = {*chosen}, owner.row_key.parameters(keys, "ours")
    for edge in data_map.edges:
        if edge.owner_points and edge.member == table.label:
            user, its_end, own_end = data_map.table(edge.owner), edge.owner_key, edge.member_key
        elif edge.meaning == "unstated" and edge.owner == table.label and edge.foreign_key:
            user, its_end, own_end = edge.foreign_key.table, edge.member_key, edge.owner_key
        else:
            continue
        others = (
            compose("NOT {}", owner.row_key.matches("ours")) if user.place == owner.place else None
        )
        values = select_keys(tx, table, own_end, end, chosen)
        used = select_keys(tx, user, its_end, its_end, values, others, **ours)
        left -= select_keys(tx, table, end, own_end, used)
    return left


def pinned(tx: Transaction, data_map: DataMap, task: Task) -> Task | None:
    """The task with its rows named by key. An SQL link may use a table that changes first."""
    change, entry = task.change, data_map.entries.get(task.change.table.label)
    if not (change.link and entry) or change.link.edge.columns:
        return None
    if entry.table.key_is_shared or not entry.table.key_columns:
        return None
    table = change.table.keyed_by(*entry.table.key_columns)
    keys = select_keys(tx, table, table.row_key, change.chosen_by, task.keys)
    return Task(replace(change, table=table, by=None, link=None), keys)


def _stated(data_map: DataMap, link: RelatedLink) -> list[Link]:
    ends = link.member.label, link.owner.label
    if found := [edge for edge in data_map.links if (edge.member, edge.owner) == ends]:
        return found
    raise UsageError(
        f"[[{link.member.setting}]]: the map does not link {ends[0]} to {ends[1]}; give it `link`"
    )


def _differ_in_type(tx: Transaction, link: RelatedLink, edge: Link) -> bool:
    # The preflight says better what is wrong with a link.
    with suppress(psycopg.ProgrammingError, psycopg.DataError), tx.savepoint():
        member, owner = (
            [tx.value(SQL.category.format(value=part, table=table.sql)) for part in key.parts]
            for table, key in ((link.member, edge.member_key), (link.owner, edge.owner_key))
        )
        return member != owner
    return False
