"""From some rows to all that belongs to them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import Entry
from orchestration.data_map.links import Link
from orchestration.database import Query, Table, Transaction, catalog
from orchestration.database.keys import Key
from orchestration.database.queries import compose
from orchestration.database.selecting import select_keys

Rows = dict[str, set[str]]  # keys, by table
# Which of these rows, reached by this link, are somebody else's by their own identifiers.
NamesOthers = Callable[[Entry, Link, set[str]], set[str]]


@dataclass
class Walk:
    rows: Rows = field(default_factory=lambda: defaultdict(set))
    shared: Rows = field(default_factory=lambda: defaultdict(set))
    # What the owners' ends held, by the link's place in the map. It outlives deleted owners.
    link_values: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))


def everything_of(tx: Transaction, data_map: DataMap, starts: Mapping[str, set[str]]) -> Rows:
    """All rows that the links lead to, whoever else has a share in them."""
    return _follow(tx, data_map, starts, Walk(), lambda *_: set()).rows


def rows_of_person(
    tx: Transaction,
    data_map: DataMap,
    starts: Mapping[str, set[str]],
    names_others: NamesOthers,
    earlier: Walk | None = None,
) -> Walk:
    """The rows that are this person's alone. It stops at a shared row, and reports it.

    An `earlier` walk is taken further, to rows that have been added since.
    """
    shared = defaultdict(set, {k: set(v) for k, v in (earlier or Walk()).shared.items()})
    while True:
        walk = Walk(shared=shared)
        if earlier:
            walk.rows.update({label: set(keys) for label, keys in earlier.rows.items()})
            walk.link_values.update({n: set(values) for n, values in earlier.link_values.items()})
        _follow(tx, data_map, starts, walk, names_others)
        known = [starts, earlier.rows] if earlier else [starts]
        new = {
            k: keys.difference(*(each.get(k, ()) for each in known))
            for k, keys in walk.rows.items()
        }
        found = {label: _shared_among(tx, data_map, walk, label, new[label]) for label in new}
        if not any(found.values()):
            return walk
        for label, keys in found.items():
            shared[label] |= keys


def _follow(
    tx: Transaction,
    data_map: DataMap,
    starts: Mapping[str, set[str]],
    walk: Walk,
    names_others: NamesOthers,
) -> Walk:
    for label, keys in starts.items():
        walk.rows[label] |= keys
    # First with all rows and values known so far, and then only with what each round adds.
    fresh, pending = {k: set(v) for k, v in walk.rows.items()}, dict(walk.link_values)
    while any(fresh.values()) or pending:
        added: Rows = defaultdict(set)
        for number, link in enumerate(data_map.links):
            owner, member = data_map.entries[link.owner].table, data_map.entries[link.member]
            values = select_keys(
                tx, owner, link.owner_key, owner.row_key, fresh.get(link.owner, ())
            )
            values |= pending.pop(number, set())
            walk.link_values[number] |= values
            table = member.table
            keys = select_keys(tx, table, table.row_key, link.member_key, values, link.applies)
            if keys := keys - walk.rows[link.member] - walk.shared[link.member]:
                others = names_others(member, link, keys) if member.identifiers else set()
                walk.shared[link.member] |= others
                walk.rows[link.member] |= keys - others
                added[link.member] |= keys - others
        fresh = added
    return walk


def _shared_among(
    tx: Transaction, data_map: DataMap, walk: Walk, label: str, keys: set[str]
) -> set[str]:
    table, shared = data_map.entries[label].table, set[str]()
    incoming = {n: link for n, link in enumerate(data_map.links) if link.member == label}
    for number, link in incoming.items():
        if link.owner_points or not keys:
            continue
        key, owners = link.member_key, walk.rows.get(link.owner, set())
        if values := values_of_others(tx, data_map, link, walk.link_values[number], owners):
            shared |= keys & select_keys(tx, table, table.row_key, key, values, link.applies)
        if len(incoming) > 1:
            test = "{} AND {} AND NOT {}"
            elsewhere = compose(test, key.is_set, link.applies, key.matches("ours"))
            ours = key.parameters(walk.link_values[number], "ours")
            shared |= select_keys(tx, table, table.row_key, table.row_key, keys, elsewhere, **ours)
    if keys and any(link.owner_points for link in incoming.values()):
        for user, user_key, member_key in _users_of(tx, data_map, label):
            values = select_keys(tx, table, member_key, table.row_key, keys)
            own = walk.rows.get(user.label)
            not_ours = compose("NOT {}", user.row_key.matches("ours")) if own else None
            ours = user.row_key.parameters(own, "ours") if own else {}
            used = select_keys(tx, user, user_key, user_key, values, not_ours, **ours)
            shared |= keys & select_keys(tx, table, table.row_key, member_key, used)
    return shared


def values_of_others(
    tx: Transaction, data_map: DataMap, link: Link, values: set[str], owners: Collection[str]
) -> set[str]:
    """Those that other rows than these owners have too. Nothing may keep a link's end unique."""
    table, end = data_map.entries[link.owner].table, link.owner_key
    if end == table.row_key:
        return set()
    not_ours = compose("NOT {}", table.row_key.matches("ours"))
    ours = table.row_key.parameters(owners, "ours")
    return select_keys(tx, table, end, end, values, not_ours, **ours)


def _users_of(tx: Transaction, data_map: DataMap, label: str) -> list[tuple[Table, Key, Key]]:
    """Whatever points at an owned table, in the map or not: the table, its end, and the other."""
    entries = data_map.entries
    declared = [
        (entries[link.owner].table, link.owner_key, link.member_key)
        for link in data_map.links
        if link.member == label and link.owner_points
    ]
    return declared + [
        (
            entries[key.table.label].table if key.table.label in entries else key.table,
            Key.of(*key.columns),
            Key.of(*key.target_columns),
        )
        for key in catalog.foreign_keys_to(tx, entries[label].table)
    ]


def people_behind(
    tx: Transaction,
    data_map: DataMap,
    label: str,
    keys: Collection[str],
    seen: tuple[str, ...] = (),
) -> dict[str, set[tuple[str, str]]]:
    """The walk backwards: for each row, table and key of the rows with identifiers above it."""
    entry, people = data_map.entries[label], defaultdict[str, set[tuple[str, str]]](set)
    reached = {each.label for each in data_map.of_people} - {*seen, label}
    for link in data_map.links:
        if link.member == label and link.owner in reached:
            owner = data_map.entries[link.owner]
            ends = pairs(tx, entry.table, link.member_key, entry.table.row_key, keys, link.applies)
            values = {*chain(*ends.values())}
            owners = pairs(tx, owner.table, owner.table.row_key, link.owner_key, values)
            found = {*chain(*owners.values())}
            above = (
                {key: {(link.owner, key)} for key in found}
                if owner.identifiers
                else people_behind(tx, data_map, link.owner, found, (*seen, label))
            )
            for key, values in ends.items():
                people[key].update(*(above[each] for value in values for each in owners[value]))
    return people


def pairs(
    tx: Transaction,
    table: Table,
    wanted: Key,
    by: Key,
    keys: Collection[str],
    also: Query | None = None,
) -> dict[str, set[str]]:
    """By each of the keys, `wanted` of the rows whose `by` it is."""
    query = "SELECT {}, {} FROM {} WHERE {} AND {} AND {}"
    parts = by.text, wanted.text, table.sql, by.matches(), wanted.is_set, also or compose("true")
    found = defaultdict(set)
    for key, value in tx.tuples(compose(query, *parts), **by.parameters(keys)) if keys else ():
        found[key].add(value)
    return found
