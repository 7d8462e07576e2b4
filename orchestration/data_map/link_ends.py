"""Completes a link from the settings. A link is its whole foreign key, with both ends."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from orchestration.data_map.fields import Field
from orchestration.database import Table, Transaction
from orchestration.database.catalog import ForeignKey
from orchestration.database.keys import Key
from orchestration.database.queries import expression
from orchestration.database.selecting import select_keys
from orchestration.errors import UpkeepError, UsageError
from orchestration.settings.tables import LinkSetting


@dataclass(frozen=True)
class Ends:
    """A member row belongs to the owner row whose `owner_columns` hold the same values."""

    columns: tuple[str, ...]  # empty where `sql` computes the member's value
    owner_columns: tuple[str, ...]
    sql: str | None = None

    @classmethod
    def along(cls, key: ForeignKey) -> Self:
        return cls(tuple(key.columns), tuple(key.target_columns))

    @cached_property
    def member_key(self) -> Key:
        return Key((expression(self.sql),)) if self.sql else _key_of(self.columns)

    @cached_property
    def owner_key(self) -> Key:
        return _key_of(self.owner_columns)


@dataclass(frozen=True)
class RelatedLink:
    """From a rule's related table to the rule's own."""

    member: Table
    owner: Table
    given: LinkSetting
    found: Ends | None = None

    @property
    def ends(self) -> Ends:
        if not self.found:
            raise UpkeepError(f"the link of {self.member.label} has not been completed")
        return self.found

    def completed(self, foreign_keys: Sequence[ForeignKey]) -> Self:
        # As in the map, `to` may name the table, alone or before a column.
        names = (self.owner.label, self.owner.name)
        to = [
            place.removeprefix(f"{names[0]}.").removeprefix(f"{names[1]}.")
            for place in self.given.to
            if place not in names
        ]
        return replace(self, found=find_ends(self.member, self.owner, self.given, to, foreign_keys))

    def values_of(self, tx: Transaction, owners: Collection[str]) -> Collection[str]:
        """What the members of these owner rows hold in their link."""
        if self.ends.owner_columns == self.owner.key_columns:
            return owners
        return select_keys(tx, self.owner, self.ends.owner_key, self.owner.row_key, owners)

    def owners_with(self, tx: Transaction, values: set[str]) -> set[str]:
        if self.ends.owner_columns == self.owner.key_columns:
            return values
        return select_keys(tx, self.owner, self.owner.row_key, self.ends.owner_key, values)


def find_ends(
    member: Table,
    owner: Table,
    given: LinkSetting,
    to: Sequence[str],
    foreign_keys: Sequence[ForeignKey],
) -> Ends:
    """`to` are the owner's columns, where the settings name them."""
    between = [key for key in foreign_keys if key.target.label == owner.label]
    if key := foreign_key_with(between, member, given.column, to):
        return Ends.along(key)
    ends = Ends(given.column, tuple(to) or owner.key_columns, given.sql)
    if len(ends.member_key.parts) != len(ends.owner_columns):
        raise UsageError(
            f"{member.setting}.link: its two ends have unequal numbers of columns. For "
            f"{member.label}, name a column for each of {owner.label} "
            f"({', '.join(ends.owner_columns)}), or say with `to` which columns it leads to"
        )
    for column, owner_column in zip(ends.columns, ends.owner_columns, strict=False):
        if (
            not to
            and column != owner_column
            and len(ends.columns) > 1
            and column in ends.owner_columns
        ):
            raise UsageError(
                f"{member.setting}.link: {member.label}.{column} would be compared with "
                f"{owner.label}.{owner_column}. List the columns in the order of its key "
                f"({', '.join(ends.owner_columns)}), or say with `to` where each leads"
            )
        origins = _origins(foreign_keys, member.label, column)
        # `to` may lead past a key to a third table, but not contradict one to the owner.
        has_key = any(label == owner.label or not to for label, _ in origins[1:])
        if has_key and {*origins}.isdisjoint(_origins(foreign_keys, owner.label, owner_column)):
            raise UsageError(
                f"{member.setting}.link: by its foreign key, {member.label}.{column} holds "
                f"{'.'.join(origins[1])}, and not {owner.label}.{owner_column}. Name the right "
                'column, or reach a table further away with link = { sql = "…" }'
            )
    return ends


def foreign_key_with(
    foreign_keys: Sequence[ForeignKey], table: Table, columns: Sequence[str], to: Sequence[str] = ()
) -> ForeignKey | None:
    """The table's one key that has these columns. A part of a key stands for the whole."""
    found = [
        key
        for key in foreign_keys
        if columns and key.table.label == table.label and {*columns} <= {*key.columns}
        if not to or [key.target_columns[key.columns.index(name)] for name in columns] == [*to]
    ]
    found = [key for key in found if len(key.columns) == len(columns)] or found
    choices = dict.fromkeys(f"{link_setting(key)} (to {key.target.label})" for key in found)
    if len(choices) > 1:
        raise UsageError(
            f"[{table.setting}]: {table.label}.{', '.join(columns)} is in several foreign keys. "
            f"Name one of them whole: {' or '.join(choices)}"
        )
    return next(iter(found), None)


def link_setting(key: ForeignKey) -> str:
    """How the settings name this foreign key."""
    if len(key.columns) == 1:
        return f"link = {json.dumps(key.columns[0], ensure_ascii=False)}"
    return f"link = {{ column = {json.dumps(key.columns, ensure_ascii=False)} }}"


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
