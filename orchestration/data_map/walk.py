"""Goes along the links: down to all that belongs to some rows, and up to whose they are."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.links import Link
from orchestration.database import Transaction
from orchestration.database.queries import compose
from orchestration.database.selecting import pairs, select_keys

Row = tuple[str, str]  # an entry's label, and a key
Rows = dict[str, set[str]]  # keys, by label
Node = TypeVar("Node")


@dataclass
class Walk:
    rows: Rows = field(default_factory=lambda: defaultdict(set))
    shared: Rows = field(default_factory=lambda: defaultdict(set))  # reached, and not taken
    # What the owners' ends held. It outlives deleted owners.
    link_values: dict[Link, set[str]] = field(default_factory=lambda: defaultdict(set))
    # The link values of archived owners. A live row that reuses a value owns no member by it.
    archived_values: dict[Link, set[str]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class StepUp:
    """From a row up to one of its owners."""

    link: Link
    key: str
    value: str
    owner: Row | None  # None: no row has this value

    @property
    def member(self) -> Row:
        return self.link.member, self.key


def walk_down(
    tx: Transaction,
    data_map: DataMap,
    starts: Mapping[str, set[str]],
    earlier: Walk | None = None,
    take: Callable[[Walk, Link, set[str]], set[str]] = lambda _walk, _link, keys: keys,
) -> Walk:
    """`take` chooses among the rows that a link has led to. An `earlier` walk is taken further."""
    earlier = earlier or Walk()
    walk = Walk(archived_values=earlier.archived_values)
    add_rows(walk.rows, starts, earlier.rows)
    add_rows(walk.shared, {k: keys - walk.rows[k] for k, keys in earlier.shared.items()})
    # First with all rows and values known so far, and then only with what each round adds.
    fresh, pending = {k: set(v) for k, v in walk.rows.items()}, dict(earlier.link_values)
    while any(fresh.values()) or pending:
        values = {link: pending.get(link, set()) for link in data_map.links}
        by_end: dict[tuple[str, str], set[str]] = {}  # many links lead to the same key
        for link in data_map.links:
            if owners := fresh.get(link.owner):
                link.require_followable()
                if (end := (link.owner, link.owner_key.text.as_string())) not in by_end:
                    by_end[end] = values_of(tx, data_map, link, owners)
                values[link] = values[link] | by_end[end]
            walk.link_values[link] |= values[link]
        fresh, pending = defaultdict(set), {}
        for link in data_map.links:
            if keys := members_with(tx, data_map, link, values[link]) - walk.rows[link.member]:
                taken = take(walk, link, keys)
                walk.shared[link.member] = (walk.shared[link.member] | keys) - taken
                walk.rows[link.member] |= taken
                fresh[link.member] |= taken
    return walk


def everything_of(tx: Transaction, data_map: DataMap, starts: Mapping[str, set[str]]) -> Rows:
    """All rows that the links lead to, whoever else has a share in them."""
    return walk_down(tx, data_map, starts).rows


def steps_up(
    tx: Transaction,
    data_map: DataMap,
    links: Collection[Link],
    starts: Mapping[str, Collection[str]],
    goes_on: Callable[[Row], bool] = lambda _: True,
) -> list[StepUp]:
    """The cost grows with the number of `starts`, and not with what else their owners have."""
    steps, fresh = list[StepUp](), starts
    seen = {*each_row(starts)}
    while any(fresh.values()):
        upwards = (link for link in links if fresh.get(link.member))
        new = [step for link in upwards for step in _steps(tx, data_map, link, fresh[link.member])]
        owners = {step.owner for step in new if step.owner} - seen
        steps, seen, fresh = steps + new, seen | owners, by_label(filter(goes_on, owners))
    return steps


def members_by_owner(steps: Iterable[StepUp]) -> dict[Row, list[Row]]:
    members = defaultdict(list)
    for step in steps:
        if step.owner:
            members[step.owner].append(step.member)
    return members


def below(members: Mapping[Node, list[Node]], rows: Iterable[Node]) -> set[Node]:
    """The given rows, and every row from which steps lead up to a given row."""
    found = set(pending := list(rows))
    while pending:
        more = {*members.get(pending.pop(), ())} - found
        found |= more
        pending += more
    return found


def people_behind(
    tx: Transaction, data_map: DataMap, label: str, keys: Collection[str]
) -> dict[str, set[Row]]:
    """For each row, the nearest rows above it that stand for people."""

    def is_person(row: Row) -> bool:
        return data_map.entries[row[0]].is_person

    steps = steps_up(
        tx, data_map, data_map.links_to_people, {label: keys}, lambda r: not is_person(r)
    )
    members, people, asked = members_by_owner(steps), defaultdict(set), {*keys}
    plain = {owner: rows for owner, rows in members.items() if not is_person(owner)}
    for person in filter(is_person, members):
        for each, key in below(plain, members[person]):
            if each == label and key in asked:
                people[key].add(person)
    return people


def links_above(data_map: DataMap, label: str) -> list[Link]:
    """As in `people_behind`, a way ends at the first table of people."""
    members, links = [label], []
    for member in members:
        for link in data_map.links_to_people:
            if link.member == member:
                links.append(link)
                if not (link.owner in members or data_map.entries[link.owner].is_person):
                    members.append(link.owner)
    return links


def values_of(tx: Transaction, data_map: DataMap, link: Link, owners: Collection[str]) -> set[str]:
    """What the owner's end holds in these rows."""
    if owners:
        link.require_followable()
    table = data_map.table(link.owner)
    return select_keys(tx, table, link.owner_key, table.row_key, owners)


def members_with(
    tx: Transaction, data_map: DataMap, link: Link, values: Collection[str]
) -> set[str]:
    table = data_map.table(link.member)
    return select_keys(tx, table, table.row_key, link.member_key, values)


def pairs_below(
    tx: Transaction, data_map: DataMap, link: Link, owners: Collection[str]
) -> list[tuple[str, str]]:
    """The key of each owner with that of each of its members."""
    owner, member = data_map.table(link.owner), data_map.table(link.member)
    ends = pairs(tx, owner, link.owner_key, owner.row_key, owners)
    members = pairs(tx, member, member.row_key, link.member_key, {*chain(*ends.values())})
    return [(key, each) for key in ends for value in ends[key] for each in members[value]]


def values_of_others(
    tx: Transaction, data_map: DataMap, link: Link, values: set[str], owners: Collection[str]
) -> set[str]:
    """The values that rows other than these owners have too. A link's end need not be unique."""
    table, end = data_map.table(link.owner), link.owner_key
    if end == table.row_key:
        return set()
    not_ours = compose("NOT {}", table.row_key.matches("ours"))
    ours = table.row_key.parameters(owners, "ours")
    return select_keys(tx, table, end, end, values, not_ours, **ours)


def values_of_these_alone(
    tx: Transaction, data_map: DataMap, link: Link, owners: Collection[str]
) -> set[str]:
    values = values_of(tx, data_map, link, owners) if owners else set()
    return values and values - values_of_others(tx, data_map, link, values, owners)


def each_row(rows: Mapping[str, Collection[str]]) -> Iterable[Row]:
    return ((label, key) for label, keys in rows.items() for key in keys)


def by_label(rows: Iterable[Row]) -> Rows:
    keys = defaultdict(set)
    for label, key in rows:
        keys[label].add(key)
    return keys


def add_rows(rows: Rows, *more: Mapping[str, set[str]]) -> None:
    for label, keys in chain.from_iterable(each.items() for each in more):
        rows[label] |= keys


def _steps(tx: Transaction, data_map: DataMap, link: Link, keys: Collection[str]) -> list[StepUp]:
    member, owner = data_map.table(link.member), data_map.table(link.owner)
    if ends := pairs(tx, member, link.member_key, member.row_key, keys):
        link.require_followable()
    owners = pairs(tx, owner, owner.row_key, link.owner_key, {*chain(*ends.values())})
    return [
        StepUp(link, key, value, None if each is None else (link.owner, each))
        for key, values in ends.items()
        for value in values
        for each in owners[value] or [None]
    ]
