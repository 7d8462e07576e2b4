"""Legal holds."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from uuid import UUID

from orchestration.common.errors import UsageError
from orchestration.core.arguments import KeyText
from orchestration.core.operations import Operations, needs
from orchestration.core.shared.erasing import carried_out
from orchestration.core.shared.mapped import parse_identifier, privacy_scope
from orchestration.core.shared.obligations import exported_afterwards
from orchestration.data_map.archives.record import PATIENT
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.holds import register
from orchestration.data_map.holds.locating import locate_holds
from orchestration.data_map.holds.register import Hold
from orchestration.database import Transaction
from orchestration.presets import map_entries
from orchestration.privacy.erasure import complete_waiting
from orchestration.privacy.held_people import hold_person
from orchestration.privacy.progress import ErasureReport
from orchestration.privacy.register import Request, list_requests
from orchestration.settings.values import suggestion


class Holds(Operations):
    @needs("privacy_officer")
    def place(self, table: str, key: KeyText, reason: str, *, until: date | None = None) -> Hold:
        """Protect a row and all that belongs to it, through the day `until` or for good."""
        settings, actor, end = self._session.settings, self._session.actor, self._end(until)
        with self._transaction() as tx:
            entry = self._entry(tx, table)
            return register.place_hold(tx, settings, actor, entry, key, reason, end)

    @needs("privacy_officer")
    def place_on_person(
        self, identifier: str, reason: str, *, kind: str = "email", until: date | None = None
    ) -> list[Hold]:
        """A list of one hold, for the rows that have this identifier now or later."""
        wanted, end = parse_identifier(self._session, identifier, kind), self._end(until)
        with self._transaction() as tx:
            return [hold_person(tx, privacy_scope(self._session), wanted, reason, end)]

    @needs("privacy_officer")
    def move(self, which: KeyText, table: str, key: KeyText | None = None) -> list[Hold]:
        """Point a hold, or all that were placed on a table, at where their rows are now."""
        settings, actor = self._session.settings, self._session.actor
        with self._transaction() as tx:
            return register.move_holds(tx, settings, actor, which, self._entry(tx, table), key)

    @needs("privacy_officer")
    def release(self, hold_id: KeyText) -> tuple[Hold, ErasureReport]:
        """Also completes the erasures that waited for it."""
        session = self._session
        with self._transaction() as tx:
            hold = register.release_hold(tx, session.settings, session.actor, hold_id)
        return hold, carried_out(session, partial(complete_waiting, only_held=True))

    @needs("privacy_officer", records_view=True)
    def preview_release(self, hold_id: KeyText) -> tuple[Hold, list[Request]]:
        """The requests that `release` would take further, each with only what it would erase."""
        session = self._session
        with (
            session.changing(dry_run=True) as database,
            database.transaction(**PATIENT) as tx,
            tx.savepoint(undo=True),
        ):
            before = {each.id: each.receipt for each in list_requests(tx, state="unfinished")}
            hold = register.release_hold(tx, session.settings, session.actor, hold_id)
            report = complete_waiting(privacy_scope(session), only_held=True, preview=True)
        for request in report.requests:
            earlier = before[request.id].erased
            request.receipt.erased = [
                line for line in request.receipt.erased if line not in earlier
            ]
        return hold, [
            r for r in report.requests if r.receipt.erased or r.receipt.held != before[r.id].held
        ]

    @needs("privacy_officer", records_view=True)
    def find(self, *, ended_too: bool = False) -> list[Hold]:
        """A row of a held person is listed by itself only while it is lost."""
        with self._session.reading() as tx:
            holds = register.list_holds(tx, ended_too=ended_too)
        lost = self.lost() if any(hold.part_of for hold in holds) else {}
        rows = defaultdict[UUID | None, list[str]](list)
        for hold in (each for each in holds if each.part_of):
            rows[hold.part_of].append(hold.row)
        return [replace(h, rows=rows[h.id]) for h in holds if not h.part_of or str(h.id) in lost]

    @needs("privacy_officer")
    def lost(self) -> dict[str, str]:
        """By id, why a hold in force no longer finds its row."""
        with self._session.reading() as tx:
            located = locate_holds(tx, map_entries(self._session.settings))
        return {hold.id: hold.cause for hold in located.lost}

    @contextmanager
    def _transaction(self) -> Iterator[Transaction]:
        with (
            exported_afterwards(self._session),
            self._session.writing(lock_timeout="0") as tx,
        ):
            yield tx

    def _entry(self, tx: Transaction, name: str) -> MapEntry:
        entries = DataMap.load(tx, map_entries(self._session.settings)).entries
        known = {**{entry.name: entry for entry in entries.values() if entry.name}, **entries}
        if name not in known:
            raise UsageError(f"no rule and no map has a table {name}; {suggestion(name, known)}")
        return known[name]

    def _end(self, until: date | None) -> datetime | None:
        return self._session.settings.day_bounds(until, until)[1] if until else None
