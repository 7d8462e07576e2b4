"""Decides which rows are one person's alone, and which are somebody else's too."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.erased import erased_among
from orchestration.data_map.walk import (
    Row,
    Rows,
    StepUp,
    Walk,
    below,
    by_label,
    each_row,
    links_above,
    members_by_owner,
    steps_up,
)
from orchestration.database import Transaction
from orchestration.database.selecting import select_keys
from orchestration.settings import Settings


@dataclass(frozen=True)
class Sharing:
    tx: Transaction
    settings: Settings
    data_map: DataMap
    is_archived: Callable[[str], bool]  # whether a missing row of this table may be in an archive

    def with_others(self, walk: Walk, label: str, keys: set[str], shared: Rows) -> set[str]:
        """The rows, among `keys`, that also have an owner which the walk has not taken.

        `shared` are rows that are known to have one.
        """
        if self._has_only_our_owners(walk, label):
            return set()
        entries, ours, asked = self.data_map.entries, walk.rows, {*each_row({label: keys})}

        def is_ours(row: Row) -> bool:
            return row[1] in ours.get(row[0], ())

        def is_other_person(row: Row) -> bool:
            return entries[row[0]].is_person and not is_ours(row) and row not in asked

        links = self.data_map.links_to_people
        steps = steps_up(
            self.tx,
            self.data_map,
            links,
            {label: keys},
            lambda r: not (is_ours(r) or is_other_person(r)),
        )
        steps = [
            step for step in steps if step.value not in walk.archived_values.get(step.link, ())
        ]
        members = members_by_owner(steps)
        people = {*filter(is_other_person, members)}
        erased = {*self._erased(people)}
        accounted_for = below(members, [*erased, *filter(is_ours, members)])
        known = (row for row in members if row[1] in shared.get(row[0], ()) and not is_ours(row))
        unknown = (
            step.member for step in steps if self._has_unknown_owner(walk, step, accounted_for)
        )
        used_outside = _used_outside(self.tx, self.data_map, label, keys)
        others = below(members, [*people - erased, *known, *unknown, *used_outside])
        return {key for _, key in others & asked}

    def _has_only_our_owners(self, walk: Walk, label: str) -> bool:
        """The usual case needs no query: one link, which the walk has followed from its keys."""
        link, *further = self.data_map.links_from[label]
        owner = self.data_map.table(link.owner)
        return (
            not (further or link.owner_points or owner.key_is_shared)
            and link.owner_key == owner.row_key
            and walk.link_values[link] <= walk.rows.get(link.owner, set())
        )

    def _erased(self, people: Iterable[Row]) -> Iterator[Row]:
        for label, keys in by_label(people).items():
            entry = self.data_map.entries[label]
            yield from each_row({label: erased_among(self.tx, self.settings, entry, keys)})

    def _has_unknown_owner(self, walk: Walk, step: StepUp, accounted_for: set[Row]) -> bool:
        link, has_our_value = step.link, step.value in walk.link_values[step.link]
        if step.owner:  # such as a guest's order that points at the same address
            return (link.owner_points or has_our_value) and step.owner not in accounted_for
        return not (link.owner_points or has_our_value) and self.is_archived(link.owner)


def below_rows_used_outside(
    tx: Transaction, data_map: DataMap, label: str, keys: Collection[str]
) -> set[str]:
    """The rows below a row that an unmapped table points at. No walk reaches such rows."""
    links = links_above(data_map, label)
    if not any(link.owner_points for link in links):
        return set()
    members = members_by_owner(steps_up(tx, data_map, links, {label: keys}))
    used = (
        row for k, of in by_label(members).items() for row in _used_outside(tx, data_map, k, of)
    )
    return by_label(below(members, used))[label]


def _used_outside(
    tx: Transaction, data_map: DataMap, label: str, keys: Collection[str]
) -> Iterator[Row]:
    """The owned rows that a table outside the map points at."""
    if not any(link.owner_points for link in data_map.links_from[label]):
        return
    table = data_map.table(label)
    for edge in data_map.edges:
        is_outside = edge.meaning == "unstated" and edge not in data_map.unstated
        if edge.owner == label and is_outside and (key := edge.foreign_key):
            values = select_keys(tx, table, edge.owner_key, table.row_key, keys)
            used = select_keys(tx, key.table, edge.member_key, edge.member_key, values)
            yield from each_row(
                {label: select_keys(tx, table, table.row_key, edge.owner_key, used)}
            )
