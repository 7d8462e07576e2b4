"""Orders the deletions from a table whose rows refer to each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from graphlib import CycleError, TopologicalSorter

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.executor import Task
from orchestration.data_map.links import Link, link_along
from orchestration.data_map.walk import below
from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.selecting import select_keys
from orchestration.retention.rule import Rule

SQL = Queries(__file__)


def referred_to(
    tx: Transaction, data_map: DataMap, rule: Rule, cutoff: datetime
) -> dict[str, set[str]]:
    """Each due row that others refer to, with those of them that are due too."""
    table, referrers = rule.table, defaultdict(set)
    keys = [k for k in catalog.foreign_keys_to(tx, table) if k.table.place == table.place]
    for link in (
        [*map(link_along, keys), *_declared(data_map, table)] if rule.change.deletes else ()
    ):
        query = SQL.own_references.format(
            key=table.row_key.text,
            table=table.sql,
            columns=link.member_key.text,
            is_set=link.member_key.is_set,
            targets=link.owner_key.text,
            due=rule.query(SQL.due_keys),
        )
        for target, referrer in tx.tuples_one_by_one(query, cutoff=cutoff):
            referrers[target].add(referrer)
    return referrers


def kept_by(referrers: dict[str, set[str]], held: set[str]) -> set[str]:
    """The held rows, and those that cannot go while they stay."""
    targets = defaultdict(list)
    for target, keys in referrers.items() if held else ():
        for key in keys:
            targets[key].append(target)
    return below(targets, held)


def branches(
    tx: Transaction, data_map: DataMap, rule: Rule, tasks: Sequence[Task]
) -> Iterator[tuple[Link, set[str]]]:
    """What no row may hold in its link afterwards, where no foreign key sees to that."""
    for task in tasks if not rule.options.archive else ():
        table = task.change.table
        for link in _declared(data_map, table) if task.change.deletes else ():
            yield link, select_keys(tx, table, link.owner_key, task.change.chosen_by, task.keys)


def _declared(data_map: DataMap, table: Table) -> list[Link]:
    return [k for k in data_map.links if k.member == k.owner == table.label and not k.foreign_key]


def referrers_first(referrers: dict[str, set[str]], size: int) -> Iterator[list[str]]:
    """Batches of the rows that are referred to. Those in or above a ring can go only at once."""
    sorter, ordered = TopologicalSorter(referrers), list[str]()
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        ordered += [key for key in ready if key in referrers]
        sorter.done(*ready)
    yield from (ordered[start : start + size] for start in range(0, len(ordered), size))
    yield sorted({*referrers} - {*ordered})
