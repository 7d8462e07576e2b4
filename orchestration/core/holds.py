"""Legal holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime

from orchestration.core.mapped import parse_identifier, privacy_scope
from orchestration.core.obligations import exported_afterwards
from orchestration.core.session import Operations
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import Entry
from orchestration.data_map.holds import register
from orchestration.data_map.holds.locating import locate_holds
from orchestration.data_map.holds.register import Hold
from orchestration.database import Transaction
from orchestration.errors import NotFoundError, UsageError
from orchestration.presets import map_entries
from orchestration.privacy.erasure import ErasureReport, complete_waiting
from orchestration.privacy.people import look_up
from orchestration.settings.values import suggestion


class Holds(Operations):
    def place(self, table: str, key: str, reason: str, *, until: date | None = None) -> Hold:
        """Protect a row and all that belongs to it, through the day `until` or for good."""
        settings, actor, end = self._session.settings, self._session.actor, self._end(until)
        with self._transaction() as tx:
            entry = self._entry(tx, table)
            return register.place_hold(tx, settings, actor, entry, key, reason, end)

    def place_on_person(
        self, identifier: str, reason: str, *, kind: str = "email", until: date | None = None
    ) -> list[Hold]:
        """One hold for each row that has this identifier today."""
        session, end = self._session, self._end(until)
        with self._transaction() as tx:
            data_map = DataMap.load(tx, map_entries(session.settings))
            matches = look_up(
                tx, session.settings, data_map, parse_identifier(session, identifier, kind)
            )
            if not matches:
                raise NotFoundError("nobody found, so there is nothing to hold")
            rows = [(data_map.entries[each.table], each.key) for each in matches]
            return [
                register.place_hold(tx, session.settings, session.actor, *row, reason, end)
                for row in rows
            ]

    def move(self, which: str, table: str, key: str | None = None) -> list[Hold]:
        """Point a hold, or all that were placed on a table, at where their rows are now."""
        settings, actor = self._session.settings, self._session.actor
        with self._transaction() as tx:
            return register.move_holds(tx, settings, actor, which, self._entry(tx, table), key)

    def release(self, hold_id: str) -> tuple[Hold, ErasureReport]:
        """Also completes the erasures that waited for it."""
        session = self._session
        with self._transaction() as tx:
            hold = register.release_hold(tx, session.settings, session.actor, hold_id)
        with exported_afterwards(session), session.changing():
            return hold, complete_waiting(privacy_scope(session))

    def find(self, *, ended_too: bool = False) -> list[Hold]:
        with self._session.reading() as tx:
            return register.list_holds(tx, ended_too=ended_too)

    def lost(self) -> dict[str, str]:
        """By id, why a hold in force no longer finds its row."""
        with self._session.reading() as tx:
            located = locate_holds(tx, map_entries(self._session.settings))
        return {hold.id: hold.cause for hold in located.lost}

    @contextmanager
    def _transaction(self) -> Iterator[Transaction]:
        with (
            exported_afterwards(self._session),
            self._session.changing() as database,
            database.transaction(lock_timeout="0") as tx,
        ):
            yield tx

    def _entry(self, tx: Transaction, name: str) -> Entry:
        entries = DataMap.load(tx, map_entries(self._session.settings)).entries
        known = {**{entry.name: entry for entry in entries.values() if entry.name}, **entries}
        if name not in known:
            raise UsageError(f"no rule and no map has a table {name}; {suggestion(name, known)}")
        return known[name]

    def _end(self, until: date | None) -> datetime | None:
        return self._session.settings.day_bounds(until, until)[1] if until else None
