"""Lists the rows that are due, in one scan, so that a run needs no index."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date

from orchestration.data_map.fields import Field
from orchestration.database import Database, Queries, Query, Transaction, catalog
from orchestration.database.queries import compose, identifier, join
from orchestration.retention.batch import Batcher
from orchestration.retention.own_references import kept_by, referred_to, referrers_first
from orchestration.retention.rule import Rule
from orchestration.retention.spool import Batch, Spool

SQL = Queries(__file__)


@dataclass
class Listed:
    due_by_day: Counter[date] = field(default_factory=Counter)
    held: dict[str, date] = field(default_factory=dict)  # due, and on hold


def list_due(database: Database, batcher: Batcher, spool: Spool, limit: int | None) -> Listed:
    rule, settings, listed = batcher.rule, batcher.settings, Listed()
    # With a rate, no batch holds more than a second's worth.
    size = min(settings.retention.batch_size, math.ceil(rule.options.rate or 2**31))
    when = {"cutoff": batcher.cutoff, "zone": settings.timezone}
    spool.clear()
    with database.transaction(
        read_only=True, cursor_tuple_fraction="1", lock_timeout="0", work_mem="64MB"
    ) as tx:
        later = referred_to(tx, batcher.data_map, rule, batcher.cutoff)
        blocked = kept_by(later, batcher.holds(tx)[1])
        spool.is_ordered = bool(later)

        def add(keys: Iterable[str], places: Mapping[str, list[str | None]]) -> None:
            free = [key for key in keys if key not in blocked]
            spool.add(Batch(free if limit is None else free[: limit - spool.size], places))

        columns = _partition_columns(tx, rule)
        query = _all_due(rule, columns, by_partition=bool(columns) and limit is None)
        for rows in tx.tuples_in_batches(query, size, **when):
            keys, days, *values = zip(*rows, strict=True)
            listed.due_by_day.update(days)
            if blocked:
                listed.held |= {key: day for key, day, *_ in rows if key in blocked}
            places = {name: list({*each}) for name, each in zip(columns, values, strict=True)}
            add((key for key in keys if key not in later) if later else keys, places)
    for referred in referrers_first(later, size):
        add(referred, {})
    return listed


def _partition_columns(tx: Transaction, rule: Rule) -> list[str]:
    """Without those that the rule writes: their values may be personal, and a row may move."""
    change = rule.change
    written = {Field.parse(name).column for name in change.personal}
    written |= set() if change.deletes else {*change.assignments, *rule.table.on_update}
    return [name for name in catalog.partition_columns(tx, rule.table) if name not in written]


def _all_due(rule: Rule, columns: list[str], *, by_partition: bool) -> Query:
    places = {f"place_{n}": compose("{}::text", identifier(c)) for n, c in enumerate(columns)}
    more = places | ({"upkeep_partition": compose("tableoid")} if by_partition else {})
    # A batch then needs few partitions. Where they go by time, the order is the same.
    first = SQL.partitions_by_age.format(clock=rule.clock) if by_partition else compose("")
    selected = join("", (compose(", {}", identifier(name)) for name in places))
    return rule.query(SQL.all_due, items=rule.items(**more), places=selected, first=first)
