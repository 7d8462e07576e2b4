"""Finds the rows that holds name, after whatever has happened to their tables since."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import psycopg

from orchestration.data_map.entries import MapEntry
from orchestration.data_map.holds.register import point_at
from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.problems import has_error, missing_rights
from orchestration.database.selecting import select_keys

SQL = Queries(__file__)


@dataclass(frozen=True)
class HeldRows:
    table: Table
    keys: set[str]


@dataclass(frozen=True)
class LostHold:
    """A hold whose row cannot be found."""

    id: str
    cause: str
    table: Table | None  # None: the row could be in any table


@dataclass
class Located:
    held: list[HeldRows] = field(default_factory=list)
    lost: list[LostHold] = field(default_factory=list)


@dataclass(frozen=True)
class _Group:
    """The holds that were placed on one table, by one key."""

    table_name: str
    schema_name: str | None
    relation_name: str | None
    key_columns: list[str] | None
    ids: list[str]
    keys: list[str]
    # Where the table's and the columns' numbers lead today.
    schema_now: str | None
    name_now: str | None
    columns_now: list[str]


def locate_holds(tx: Transaction, entries: Sequence[MapEntry]) -> Located:
    located = Located()
    for group in tx.fetch(_Group, SQL.groups):
        tables = _candidates(tx, group, entries)
        found = [HeldRows(table, _existing(tx, table, group.keys)) for table in tables]
        located.held += [rows for rows in found if rows.keys]
        known = set[str]().union(*(rows.keys for rows in found))
        # With two tables in question, or none, there is no telling where the row has gone.
        table = tables[0] if len(tables) == 1 else None
        cause = (
            f"{table.label} no longer has its row"
            if table
            else f"{group.table_name} or its key is gone"
        )
        pairs = zip(group.ids, group.keys, strict=True)
        located.lost += [LostHold(hold, cause, table) for hold, key in pairs if key not in known]
    return located


def renew_numbers(tx: Transaction, entries: Sequence[MapEntry]) -> None:
    """Note today's names and numbers, so that a hold outlasts a rename and a restore in turn."""
    for group in tx.fetch(_Group, SQL.groups):
        match _candidates(tx, group, entries):
            case [table] if group.name_now is None or _by_name(group, entries) != table:
                if has_error(missing_rights(tx, table, ["SELECT"])):
                    continue
                found = _existing(tx, table, group.keys)
                pairs = zip(group.ids, group.keys, strict=True)
                point_at(tx, [hold for hold, key in pairs if key in found], table)


def _candidates(tx: Transaction, group: _Group, entries: Sequence[MapEntry]) -> list[Table]:
    """The table under its new name, and whatever has taken the old one: a copy, most likely."""
    tables = []
    if group.schema_now and group.name_now:
        if len(group.columns_now) != len(group.key_columns or ()):
            return []
        tables.append(Table.named(group.schema_now, group.name_now, *group.columns_now))
    named = _by_name(group, entries)
    is_other = named and all(table.place != named.place for table in tables)
    if named and is_other and {*named.key_columns} <= {*catalog.columns(tx, named)}:
        tables.append(named)
    return tables


def _by_name(group: _Group, entries: Sequence[MapEntry]) -> Table | None:
    if group.schema_name and group.relation_name and group.key_columns:
        return Table.named(group.schema_name, group.relation_name, *group.key_columns)
    # Release 0.1 stored only the label, and took the key from the settings.
    for table in (entry.table for entry in entries):
        if table.label == group.table_name and table.key_columns:
            return Table.named(table.schema, table.name, *table.key_columns)
    return None


def _existing(tx: Transaction, table: Table, keys: list[str]) -> set[str]:
    with suppress(psycopg.DataError), tx.savepoint():  # the key's type has changed
        return select_keys(tx, table, table.row_key, table.row_key, keys)
    return set()
