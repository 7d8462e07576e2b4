"""Copies the ids of due rows into the queue, and says which receivers have some."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import psycopg

from orchestration.audit import Actor
from orchestration.database import Database, Queries, Query
from orchestration.database.giving_way import patiently
from orchestration.database.queries import compose
from orchestration.delivery.webhooks.addresses import receiver_for
from orchestration.delivery.webhooks.backlog import (
    BY_INDEX,
    falls_due_soon,
    live_sweeps,
    ready_receivers,
)
from orchestration.delivery.webhooks.model import DueDispatch, RunningTally
from orchestration.delivery.webhooks.review import SweepReview
from orchestration.delivery.webhooks.source import Source
from orchestration.delivery.webhooks.unreadable import ROW_ERRORS, UnreadableRows

SQL = Queries(__file__)
# Looking takes at most about one part in this many of the time, however long the backlog.
_PARTS_OF_THE_TIME = 20
_SECONDS_OF_A_SMALL_INTAKE = 0.02  # which is not counted, so that a steady trickle never waits


@dataclass(frozen=True)
class ReadyWork:
    targets: dict[str, list[str]]  # by receiver: those with something to send
    unleased: list[str]
    sweeps: int
    has_retiring_sweep: bool = False
    has_more_soon: bool = False  # which is cheaper to wait for than to start another run


class Intake:
    """Has a thread and a connection of its own, so that a long look never delays a renewal."""

    def __init__(
        self,
        database: Database,
        source: Source,
        actor: Actor,
        tally: RunningTally,
        *,
        lingers: bool,
    ) -> None:
        self.ready = ReadyWork({}, [], sweeps=1)
        self._database = database
        self._source = source
        self._review = SweepReview(database, source, actor, tally)
        self._unreadable = UnreadableRows(database, source, actor, tally)
        self._lingers = lingers
        self._looks_ahead = actor.operator is None  # a person does not want to wait
        self._thread = ThreadPoolExecutor(1)
        self._has_new = {
            everything: compose("{}", source.query(SQL.has_new, window=_window(everything)))
            for everything in (True, False)
        }
        self._next_full_look = self._next_quick_look = self._ready_at = 0.0

    @property
    def is_schema_upgraded(self) -> bool:
        return self._review.is_schema_upgraded

    async def start(self) -> None:
        start = partial(patiently, self._start)
        await asyncio.wrap_future(self._thread.submit(self._unreadable.despite, start))

    async def look(self, *, everywhere: bool = False, ready_within: float = 0) -> bool:
        """Whether there are new rows. If not, `ready` may stay `ready_within` seconds old."""
        look = partial(self._look, everywhere, ready_within)
        return await asyncio.wrap_future(self._thread.submit(self._unreadable.despite, look))

    async def read_in_full(self, row: DueDispatch) -> DueDispatch | None:
        """The row with its payload of any size, if it is still due and can be read."""
        with suppress(psycopg.OperationalError, *ROW_ERRORS):
            whole = await asyncio.wrap_future(self._thread.submit(self._read, row.id))
            if whole and not whole.lacks_payload:
                return whole
        return None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _start(self) -> None:
        self._review.of_pauses(self._enqueue_everything)
        with self._database.transaction(read_only=True, **BY_INDEX) as tx:
            # A sweep that was not launched for them does not wait for its own retries.
            self._looks_ahead &= self._lingers or falls_due_soon(tx, self._source)
        self._note_ready()

    def _enqueue_everything(self) -> bool:
        started = time.monotonic()
        found = self._enqueue(everything=True)
        self._next_full_look = started + _counted(started, found) * _PARTS_OF_THE_TIME
        return found

    def _look(self, everywhere: bool, ready_within: float) -> bool:
        if self._lingers:
            self._review.repeat_if_due(self._enqueue_everything)
        started, found = time.monotonic(), False
        if everywhere or started >= self._next_full_look:
            found = self._enqueue_everything()
        elif started >= self._next_quick_look and self._source.table.column_name("next_retry_at"):
            found = self._enqueue(everything=False)
            self._next_quick_look = started + _counted(started, found) * _PARTS_OF_THE_TIME / 4
        if found or started >= self._ready_at + ready_within:
            self._note_ready()
        return found

    def _note_ready(self) -> None:
        self._ready_at = time.monotonic()
        with self._database.transaction(read_only=True, **BY_INDEX) as tx:
            ready, sweeps = ready_receivers(tx), live_sweeps(tx)
            self.ready = ReadyWork(
                targets={each.receiver: each.targets for each in ready},
                unleased=[each.receiver for each in ready if each.holder_takes_work is None],
                sweeps=sum(sweep.stays for sweep in sweeps),
                has_retiring_sweep=any(sweep.is_retiring for sweep in sweeps),
                has_more_soon=tx.value(SQL.first_probe_is_near)
                or (self._looks_ahead and falls_due_soon(tx, self._source)),
            )

    def _enqueue(self, *, everything: bool) -> bool:
        """Queue the rows that are due; unless `everything`, only those that just fell due."""
        source, window = self._source, _window(everything)
        # With statistics that say "empty", a nested loop would rescan the queue as it fills.
        plan = {"enable_nestloop": "off"} if everything else BY_INDEX
        with self._database.transaction(
            read_only=False, lock_timeout="0", work_mem="32MB", **plan
        ) as tx:
            if not tx.value(self._has_new[everything]):
                return False
            tx.lock("dispatch-intake")
            for origins in tx.stream_column(source.query(SQL.new_origins, window=window), 50_000):
                receivers = json.dumps({origin: receiver_for(origin) for origin in origins})
                tx.run(source.query(SQL.enqueue, window=window), receivers=receivers)
        return True

    def _read(self, dispatch_id: str) -> DueDispatch | None:
        query, limit = self._source.query(SQL.read), self._source.settings.dispatch.max_body_bytes
        with self._database.transaction(read_only=True) as tx:
            return tx.fetch_first(DueDispatch, query, ids=[dispatch_id], inline=limit)


def _window(everything: bool) -> Query:
    return compose("true" if everything else "next_retry_at > now() - interval '2 seconds'")


def _counted(started: float, has_found: bool) -> float:
    return time.monotonic() - started - _SECONDS_OF_A_SMALL_INTAKE * has_found
