"""Orders the deletions from a table whose rows refer to each other."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from graphlib import CycleError, TopologicalSorter

from orchestration.database import Queries, Transaction, catalog
from orchestration.database.keys import Key
from orchestration.retention.rule import Rule

SQL = Queries(__file__)


def referred_to(tx: Transaction, rule: Rule, cutoff: datetime) -> dict[str, set[str]]:
    """Each due row that others refer to, with those of them that are due too."""
    table, referrers = rule.table, defaultdict(set)
    for key in catalog.foreign_keys_to(tx, table) if rule.change.deletes else ():
        if key.table.place == table.place:
            query = SQL.own_references.format(
                key=table.row_key.text,
                table=table.sql,
                columns=Key.of(*key.columns).text,
                targets=Key.of(*key.target_columns).text,
                due=rule.query(SQL.due_keys),
            )
            for target, referrer in tx.tuples_one_by_one(query, cutoff=cutoff):
                referrers[target].add(referrer)
    return referrers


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
