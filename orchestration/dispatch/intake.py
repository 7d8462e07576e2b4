"""Copies the ids of due rows into the queue, and says which receivers have some."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import psycopg

from orchestration.audit import Actor
from orchestration.database import Database, Queries
from orchestration.database.queries import compose
from orchestration.dispatch.addresses import receiver_for
from orchestration.dispatch.backlog import BY_INDEX, falls_due_soon, live_sweeps, ready_receivers
from orchestration.dispatch.model import DueRow
from orchestration.dispatch.pausing import TargetPauses
from orchestration.dispatch.source import Source

SQL = Queries(__file__)
_SECONDS_BETWEEN_LOOKS = 0.25
# Looking takes at most about one part in this many of the time, however long the backlog.
_PARTS_OF_THE_TIME = 20


@dataclass(frozen=True)
class ReadyWork:
    targets: dict[str, list[str]]  # by receiver: those with something to send
    unleased: list[str]
    sweeps: int
    has_more_soon: bool = False  # which is cheaper to wait for than to start another run


class Intake:
    """Has a thread and a connection of its own, so that a long look never delays a renewal."""

    def __init__(self, database: Database, source: Source, actor: Actor) -> None:
        self.ready = ReadyWork({}, [], sweeps=1)
        self._database = database
        self._source = source
        self._pauses = TargetPauses(source, actor)
        self._looks_ahead = actor.operator is None  # a person does not want to wait
        self._thread = ThreadPoolExecutor(1)
        self._next_full_look = 0.0
        self._next_quick_look = 0.0

    async def start(self) -> None:
        self.ready = await asyncio.wrap_future(self._thread.submit(self._start))

    async def look(self, *, everywhere: bool = False) -> None:
        self.ready = await asyncio.wrap_future(self._thread.submit(self._look, everywhere))

    async def keep_looking(self, wake: asyncio.Event) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            # The sweep's lease decides how long an outage may last.
            with suppress(psycopg.OperationalError):
                await self.look()
            if self.ready.unleased:
                wake.set()

    async def read_in_full(self, row: DueRow) -> DueRow | None:
        """The row with its payload of any size, if it is still due and can be read."""
        with suppress(psycopg.OperationalError):
            whole = await asyncio.wrap_future(self._thread.submit(self._read, row.id))
            if whole and not whole.lacks_payload:
                return whole
        return None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _start(self) -> ReadyWork:
        with self._database.transaction(read_only=False, enable_nestloop="off") as tx:
            changed = self._pauses.drop_outdated(tx)
        self._look(everywhere=True)
        with self._database.transaction(read_only=False, **BY_INDEX) as tx:
            self._pauses.review(tx, changed)
            # A sweep that was not launched for them does not wait for its own retries.
            self._looks_ahead &= falls_due_soon(tx, self._source)
        return self._ready_work()

    def _look(self, everywhere: bool) -> ReadyWork:
        started = time.monotonic()
        if everywhere or started >= self._next_full_look:
            self._enqueue(everything=True)
            self._next_full_look = started + (time.monotonic() - started) * _PARTS_OF_THE_TIME
        elif started >= self._next_quick_look:
            self._enqueue(everything=False)
            self._next_quick_look = started + (time.monotonic() - started) * _PARTS_OF_THE_TIME / 4
        return self._ready_work()

    def _ready_work(self) -> ReadyWork:
        with self._database.transaction(read_only=True, **BY_INDEX) as tx:
            ready = ready_receivers(tx)
            return ReadyWork(
                targets={each.receiver: each.targets for each in ready},
                unleased=[each.receiver for each in ready if each.holder_takes_work is None],
                sweeps=sum(sweep.taking_work for sweep in live_sweeps(tx)),
                has_more_soon=tx.value(SQL.first_probe_is_near)
                or (self._looks_ahead and falls_due_soon(tx, self._source)),
            )

    def _enqueue(self, *, everything: bool) -> None:
        """Queue the rows that are due; unless `everything`, only those that just fell due."""
        source = self._source
        window = compose("true" if everything else "next_retry_at > now() - interval '2 seconds'")
        # With statistics that say "empty", a nested loop would rescan the queue as it fills.
        plan = {"enable_nestloop": "off"} if everything else BY_INDEX
        with self._database.transaction(
            read_only=False, lock_timeout="0", work_mem="32MB", **plan
        ) as tx:
            tx.lock("dispatch-intake")
            for origins in tx.stream_column(source.query(SQL.new_origins, window=window), 50_000):
                receivers = json.dumps({origin: receiver_for(origin) for origin in origins})
                tx.run(source.query(SQL.enqueue, window=window), receivers=receivers)

    def _read(self, dispatch_id: str) -> DueRow | None:
        query, limit = self._source.query(SQL.read), self._source.settings.dispatch.max_body_bytes
        with self._database.transaction(read_only=True) as tx:
            return tx.fetch_first(DueRow, query, ids=[dispatch_id], inline=limit)
