"""The rows that holds protect, and the guard that keeps a change away from them."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from orchestration.common.errors import ConflictError
from orchestration.data_map.changes import Change, Written
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.holds.locating import HeldRows, LostHold, locate_holds
from orchestration.data_map.links import reachable
from orchestration.data_map.walk import (
    Rows,
    below,
    everything_of,
    members_by_owner,
    steps_up,
    values_of,
)
from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.isolation import RowRefusedError
from orchestration.database.queries import compose
from orchestration.database.selecting import select_keys

SQL = Queries(__file__)
# Within a run, reading the holds anew takes at most one part in this many of the time.
_SHARE_OF_TIME = 20


class HeldRowError(RowRefusedError):
    def __init__(self) -> None:
        super().__init__("the change would reach a row that is on hold")


class LostHoldError(ConflictError):
    def __init__(self, hold: LostHold) -> None:
        super().__init__(
            f"hold {hold.id} names no row any more ({hold.cause}), so nothing that it might "
            "concern is destroyed. Fix: `upkeep hold move`, or `upkeep hold release`"
        )
        self.hold = hold


class _UndoError(Exception):
    """Rolls an attempt back, so that it can be made again."""


class Protection:
    """Held rows and all that belongs to them, as of the moment when this was made."""

    def __init__(
        self, tx: Transaction, entries: Sequence[MapEntry], further: Rows | None = None
    ) -> None:
        """`further` are rows that belong to held ones in a way that no live row shows."""
        located = locate_holds(tx, entries)
        self.lost, self._rows = located.lost, located.held
        self._families: dict[str, frozenset[int]] = {}
        self._keys: dict[tuple[object, ...], set[str]] = {}
        self.data_map = (
            DataMap({}, [], []) if self.is_empty else DataMap.load(tx, entries).for_holds(tx)
        )
        self._rows += [
            HeldRows(self.data_map.entries[k].table, keys) for k, keys in (further or {}).items()
        ]
        tables = {
            link.owner: self.data_map.entries[link.owner].table for link in self.data_map.links
        }
        starts = {label: self.keys_in(tx, table) for label, table in tables.items()}
        held = reachable({label for label in starts if starts[label]}, self.data_map.links)
        self._links = [link for link in self.data_map.links if link.owner in held]
        named = {entry.label for entry in entries}
        for label, keys in everything_of(tx, self.data_map, starts).items():
            if label in named and (belonging := keys - starts.get(label, set())):
                self._rows.append(HeldRows(self.data_map.entries[label].table, belonging))
        self._keys = {}

    @property
    def is_empty(self) -> bool:
        return not (self._rows or self.lost)

    def keys_in(self, tx: Transaction, table: Table) -> set[str]:
        """The protected rows of a table, by its own key."""
        name = (table.label, table.only, table.key_columns)
        if name not in self._keys:
            kin = [rows for rows in self._rows if self._are_kin(tx, rows.table, table)]
            self._keys[name] = set[str]().union(*(_translated(tx, rows, table) for rows in kin))
        return self._keys[name]

    def blocking(self, tx: Transaction, changes: Iterable[Change]) -> set[str]:
        """The keys that must not be given to these changes."""
        blocked = set[str]()
        for change in changes:
            keys = self.keys_in(tx, change.table)
            if change.takes_owned_rows:
                keys = keys - self._with_held_owner(tx, change.table)
            blocked |= _keys_that_reach(tx, change, change.table, keys) if change.link else keys
        return blocked

    def newly_blocking(
        self, tx: Transaction, changes: Iterable[Change], keys: Collection[str]
    ) -> set[str]:
        """The keys of a batch whose rows the application has since moved under a held row."""
        blocked = set[str]()
        for change in changes:
            for entry in self.data_map.people_in(change.table.label):
                if change.takes_owned_rows or not any(k.member == entry.label for k in self._links):
                    continue
                table, chosen = entry.table, change.choose(tx, keys)
                rows = select_keys(tx, table, table.row_key, change.chosen_by, chosen)
                held = self._under_held_rows(tx, entry.label, rows)
                blocked |= _keys_that_reach(tx, change, table, held)
        return blocked

    def require_no_lost_hold(self, tx: Transaction, tables: Sequence[Table]) -> None:
        """A hold that has lost its row stops whatever might be that row, or belong to it."""
        entries = self.data_map.entries
        for hold in {hold.cause: hold for hold in self.lost}.values():
            if hold.table is None:
                raise LostHoldError(hold)
            kin = {k for k, entry in entries.items() if self._are_kin(tx, entry.table, hold.table)}
            concerned = [
                hold.table,
                *(entries[k].table for k in reachable(kin, self.data_map.links)),
            ]
            if any(self._are_kin(tx, one, other) for one in concerned for other in tables):
                raise LostHoldError(hold)

    def guard(self, tx: Transaction, change: Callable[[], list[Written]]) -> list[Written]:
        """Make the change, unless it reaches a protected row, be it by cascade or by trigger."""
        if not self._rows:
            return change()
        with suppress(_UndoError), tx.savepoint():
            return self._change_if_direct(tx, change)
        while True:
            before = self._versions(tx)
            with suppress(_UndoError), tx.savepoint():
                written, after = change(), self._versions(tx)
                if tx.value(SQL.any_is_ours, ids=[xmin for *_, xmin in after - before]):
                    raise HeldRowError
                if gone := {row[:2] for row in before} - {row[:2] for row in after}:
                    raise _UndoError
                return written
            # If our rollback has not brought them back, another session deleted them.
            if gone & {row[:2] for row in self._versions(tx)}:
                raise HeldRowError

    def _with_held_owner(self, tx: Transaction, table: Table) -> set[str]:
        """An owned row stays with that owner, so it need not keep its other owners from going."""
        found = set[str]()
        for link in (k for k in self._links if k.owner_points and k.member == table.label):
            owners = self.keys_in(tx, self.data_map.table(link.owner))
            values = values_of(tx, self.data_map, link, owners)
            found |= select_keys(tx, table, table.row_key, link.member_key, values)
        return found

    def _under_held_rows(self, tx: Transaction, label: str, keys: set[str]) -> set[str]:
        members = members_by_owner(steps_up(tx, self.data_map, self._links, {label: keys}))
        held_in = {
            each: self.keys_in(tx, self.data_map.table(each)) for each in {k for k, _ in members}
        }
        held = below(members, (row for row in members if row[1] in held_in[row[0]]))
        return {key for key in keys if (label, key) in held}

    def _change_if_direct(
        self, tx: Transaction, change: Callable[[], list[Written]]
    ) -> list[Written]:
        """PostgreSQL's own counters tell cheaply whether anything wrote but our statements."""
        oids = frozenset[int]().union(*(self._family(tx, rows.table) for rows in self._rows))
        before, written = tx.value(SQL.rows_changed, oids=list(oids)), change()
        near = [each for each in written if self._family(tx, each.table) <= oids]
        if any(self.keys_in(tx, each.table).intersection(each.keys) for each in near):
            raise HeldRowError
        counted = tx.value(SQL.rows_changed, oids=list(oids)) - before
        if counted != sum(len(each.keys) for each in near):
            raise _UndoError
        return written

    def _versions(self, tx: Transaction) -> set[tuple[int, str, str]]:
        query = "SELECT {}, xmin::text FROM {} WHERE {}"
        return {
            (number, key, xmin)
            for number, rows in enumerate(self._rows)
            for key, xmin in tx.tuples(
                compose(
                    query, rows.table.row_key.text, rows.table.sql, rows.table.row_key.matches()
                ),
                **rows.table.row_key.parameters(rows.keys),
            )
        }

    def _are_kin(self, tx: Transaction, one: Table, other: Table) -> bool:
        return self._family(tx, one) == self._family(tx, other)

    def _family(self, tx: Transaction, table: Table) -> frozenset[int]:
        if table.label not in self._families:
            self._families[table.label] = frozenset(catalog.relation(tx, table).family)
        return self._families[table.label]


def _keys_that_reach(tx: Transaction, change: Change, table: Table, rows: set[str]) -> set[str]:
    """The keys of a rule's table for which the change would take these rows of `table`."""
    values = select_keys(tx, table, change.chosen_by, table.row_key, rows)
    return change.link.owners_with(tx, values) if change.link else values


def _translated(tx: Transaction, rows: HeldRows, table: Table) -> set[str]:
    """The same rows under another key, or as rows of their partition or their parent."""
    held = rows.table
    if held.place == table.place:
        same = held.key_columns == table.key_columns
        return rows.keys if same else select_keys(tx, table, table.row_key, held.row_key, rows.keys)
    query = "SELECT {} FROM {} WHERE (tableoid, ctid) IN (SELECT tableoid, ctid FROM {} WHERE {})"
    found = compose(query, table.row_key.text, table.sql, held.sql, held.row_key.matches())
    return set(tx.column(found, **held.row_key.parameters(rows.keys)))


@dataclass(frozen=True)
class _Reading:
    protection: Protection
    blocked: set[str]
    revision: int | None
    good_until: float


class ProtectionOfRun:
    """Reads the holds anew when one is placed or moved, and else as often as is cheap."""

    def __init__(
        self, read: Callable[[Transaction], Protection], changes: Sequence[Change]
    ) -> None:
        self._read, self._changes = read, changes
        self._last: _Reading | None = None

    def now(self, tx: Transaction) -> tuple[Protection, set[str]]:
        """The protection, and the keys that it blocks. Take `register.LOCK` first."""
        last, revision, started = self._last, tx.value(SQL.revision), time.monotonic()
        if not last or last.revision != revision or (revision and started > last.good_until):
            protection = self._read(tx)
            protection.require_no_lost_hold(tx, [change.table for change in self._changes])
            blocked = protection.blocking(tx, self._changes)
            good_until = started + (time.monotonic() - started) * _SHARE_OF_TIME
            last = self._last = _Reading(protection, blocked, revision, good_until)
        return last.protection, last.blocked
