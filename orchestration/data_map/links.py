"""An edge of the graph: a whole foreign key, or a declared link with both its ends."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orchestration.common.errors import ConflictError, UsageError
from orchestration.data_map.fields import Field
from orchestration.database import Table
from orchestration.database.catalog import ForeignKey
from orchestration.database.keys import Key
from orchestration.database.queries import compose, expression, identifier, join, literal
from orchestration.settings.tables import LinkSetting

Meaning = Literal["link", "owned_by", "refers_to", "related", "unstated"]


@dataclass(frozen=True, eq=False)
class Link:
    """From a row of `member` to the row of `owner` whose `owner_key` equals its `member_key`."""

    member: str
    owner: str
    columns: tuple[str, ...]  # of the member; empty where SQL computes its value
    owner_columns: tuple[str, ...]
    member_key: Key
    owner_key: Key
    foreign_key: ForeignKey | None = None
    meaning: Meaning = "link"
    clears: tuple[str, ...] = ()  # the columns that an erasure of the owner empties

    @property
    def owner_points(self) -> bool:
        """Several owners may then point at one member."""
        return self.meaning == "owned_by"

    @property
    def is_enforced(self) -> bool:
        """Whether a foreign key keeps a member from outliving its owner."""
        return bool(self.foreign_key and not (self.owner_points or self.foreign_key.is_of_kin))

    def is_along(self, key: ForeignKey) -> bool:
        """Whether the link is this foreign key, with no condition on the rows."""
        return self.foreign_key == key and not self.member_key.where

    def require_followable(self) -> None:
        if self.foreign_key and self.foreign_key.is_temporal:
            raise ConflictError(
                f"{self.foreign_key} is a temporal foreign key (PERIOD), which Upkeep cannot "
                "follow. Fix: list it under `refers_to`, and if its rows belong to their target, "
                "add a `link` that names the other columns and their `to`"
            )


def link_along(key: ForeignKey, meaning: Meaning = "link") -> Link:
    ends = tuple(key.columns), tuple(key.target_columns)
    keys = Key.of(*key.columns), Key.of(*key.target_columns)
    return Link(key.table.label, key.target.label, *ends, *keys, key, meaning)


def turned_round(link: Link) -> Link:
    """For `owned_by`, where the row that is pointed at belongs to those that point."""
    ends = link.owner, link.member, link.owner_columns, link.columns
    return Link(*ends, link.owner_key, link.member_key, link.foreign_key, "owned_by")


def find_link(
    member: Table,
    owner: Table,
    given: LinkSetting,
    to: Sequence[str],
    foreign_keys: Sequence[ForeignKey],
) -> Link:
    """`to` are the owner's columns, where the settings name them."""
    own = [key for key in foreign_keys if key.table.label == member.label]
    between = [key for key in own if key.target.label == owner.label]
    if key := foreign_key_with(between, member, given.column, to):
        link = link_along(key)
    else:
        owner_columns = tuple(to) or owner.key_columns
        member_key = Key((expression(given.sql),)) if given.sql else _key_of(given.column)
        ends = member.label, owner.label, given.column, owner_columns
        link = Link(*ends, member_key, _key_of(owner_columns))
        _require_fitting_ends(link, member.setting, bool(to), foreign_keys)
    if not given.when:
        return link
    tests = (compose("{} = {}", identifier(k), literal(str(v))) for k, v in given.when.items())
    return replace(link, member_key=replace(link.member_key, where=join(" AND ", tests)))


def foreign_key_with(
    foreign_keys: Sequence[ForeignKey], table: Table, columns: Sequence[str], to: Sequence[str] = ()
) -> ForeignKey | None:
    """The table's one key that has these columns. A part of a key stands for the whole."""
    found = [
        key
        for key in foreign_keys
        if columns and key.table.label == table.label and {*columns} <= {*key.columns}
        if not to or [key.target_columns[key.columns.index(name)] for name in columns] == [*to]
        if not (to and key.is_temporal and len(columns) < len(key.columns))
    ]
    found = [key for key in found if len(key.columns) == len(columns)] or found
    choices = dict.fromkeys(f"{as_setting(key)} (to {key.target.label})" for key in found)
    if len(choices) > 1:
        raise UsageError(
            f"[{table.setting}]: {table.label}.{', '.join(columns)} is in several foreign keys. "
            f"Name one of them whole: {' or '.join(choices)}"
        )
    return next(iter(found), None)


def as_setting(key: ForeignKey) -> str:
    """How `link` and `refers_to` name this foreign key."""
    if len(key.columns) == 1:
        return json.dumps(key.columns[0], ensure_ascii=False)
    return f"{{ column = {json.dumps(key.columns, ensure_ascii=False)} }}"


def reachable(starts: set[str], links: Sequence[Link]) -> set[str]:
    found = set(starts)
    while more := {link.member for link in links if link.owner in found} - found:
        found |= more
    return found


def _require_fitting_ends(
    link: Link, setting: str, names_target: bool, foreign_keys: Sequence[ForeignKey]
) -> None:
    member, owner, target = link.member, link.owner, ", ".join(link.owner_columns)
    if len(link.member_key.parts) != len(link.owner_columns):
        raise UsageError(
            f"{setting}.link: its two ends have unequal numbers of columns. For {member}, name a "
            f"column for each of {owner} ({target}), or say with `to` which columns it leads to"
        )
    for column, owner_column in zip(link.columns, link.owner_columns, strict=False):
        is_misplaced = column != owner_column and column in link.owner_columns
        if is_misplaced and len(link.columns) > 1 and not names_target:
            raise UsageError(
                f"{setting}.link: {member}.{column} would be compared with {owner}.{owner_column}. "
                f"List the columns in the order of its key ({target}), "
                "or say with `to` where each leads"
            )
        origins = _origins(foreign_keys, member, column)
        # `to` may lead past a key to a third table, but not contradict one to the owner.
        has_key = any(label == owner or not names_target for label, _ in origins[1:])
        if has_key and {*origins}.isdisjoint(_origins(foreign_keys, owner, owner_column)):
            raise UsageError(
                f"{setting}.link: by its foreign key, {member}.{column} holds "
                f"{'.'.join(origins[1])}, and not {owner}.{owner_column}. Name the right "
                'column, or reach a table further away with link = { sql = "…" }'
            )


def _key_of(fields: Sequence[str]) -> Key:
    return Key(tuple(Field.parse(name).value for name in fields))


def _origins(foreign_keys: Sequence[ForeignKey], label: str, column: str) -> list[tuple[str, str]]:
    """The column, and each column whose value it holds through foreign keys, nearest first."""
    found = [(label, column)]
    for place in found:
        for key in foreign_keys:
            if key.table.label == place[0] and place[1] in key.columns:
                origin = key.target.label, key.target_columns[key.columns.index(place[1])]
                found += [] if origin in found else [origin]
    return found
