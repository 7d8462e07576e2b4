"""The sweep: sends due rows until the backlog or the time budget is used up."""

import asyncio
import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import aclosing, closing, suppress
from functools import partial

import psycopg
import uvloop

from orchestration.audit import Actor
from orchestration.database import Database
from orchestration.dispatch.intake import Intake
from orchestration.dispatch.limits import PayloadBudget, SweepLimits
from orchestration.dispatch.model import Dispatch, Result, Tally
from orchestration.dispatch.receiver_queue import ReceiverQueue
from orchestration.dispatch.receivers import LeasedReceivers
from orchestration.dispatch.sender import Sender
from orchestration.dispatch.source import Source
from orchestration.dispatch.store import Batch, LeaseLostError, Reply, SweepStore
from orchestration.dispatch.tuning import tuned_for_sending

_IDLE_SECONDS = 0.25
_PROGRESS_SECONDS = 10


def sweep(
    database: Database,
    source: Source,
    actor: Actor,
    *,
    limit: int | None = None,
    progress: Callable[[Tally], None] = lambda _: None,
) -> Tally:
    """Send what is due, at most `limit` requests."""
    limits = SweepLimits(source.settings.dispatch, limit)
    running = _Sweep(database, source, actor, limits)
    # In a thread of its own, the loop is out of reach of signal handlers and slow logging.
    with tuned_for_sending(), ThreadPoolExecutor(1) as thread:
        done = thread.submit(uvloop.run, running.run())
        try:
            while not wait([done], _PROGRESS_SECONDS).done:
                progress(running.tally)
        finally:
            limits.interrupt()
    done.result()
    return running.tally


class _Sweep:
    """Passes claimed rows from the store to the receivers' queues, and their results back."""

    def __init__(
        self, database: Database, source: Source, actor: Actor, limits: SweepLimits
    ) -> None:
        self.tally = Tally()
        self._settings = source.settings
        self._limits = limits
        self._intake = Intake(database, source, actor)
        self._store = SweepStore(database, source, actor)
        self._results: list[Result] = []
        self._wake = asyncio.Event()

    async def run(self) -> None:
        with closing(self._intake):
            await self._intake.start()
            self._limits.start()
            self._store.register()
            try:
                async with aclosing(Sender(self._settings)) as sender, asyncio.TaskGroup() as tasks:
                    await self._send_everything(sender, tasks)
            except ExceptionGroup as failure:
                with suppress(psycopg.Error):
                    self._store.leave(self._results, cleanly=False)
                raise failure.exceptions[0] from None
            self._store.leave(self._results, cleanly=True)

    async def _send_everything(self, sender: Sender, tasks: asyncio.TaskGroup) -> None:
        new_queue = partial(
            ReceiverQueue,
            settings=self._settings.dispatch,
            send=partial(self._send, sender),
            payloads=PayloadBudget(),
            wake=self._wake,
            tasks=tasks,
        )
        receivers = LeasedReceivers(self._settings.dispatch, new_queue)
        looking = tasks.create_task(self._intake.keep_looking(self._wake))
        for number in itertools.count(1):
            batch = self._next_batch(number, receivers)
            receivers.take(await self._exchange(batch))
            if await self._is_finished(receivers, has_news=bool(batch.results)):
                break
            with suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_SECONDS):
                    await self._wake.wait()
            self._wake.clear()
        looking.cancel()
        for queue in receivers.queues.values():
            queue.abandon()

    def _next_batch(self, number: int, receivers: LeasedReceivers) -> Batch:
        left = self._limits.requests_left
        most_claims = None if left is None else max(left - receivers.waiting, 0)
        batch = Batch(number, self._limits.taking_work, list(self._results), most_claims)
        receivers.fill_in(batch, self._intake.ready)
        return batch

    async def _exchange(self, batch: Batch) -> Reply:
        while True:
            started = time.monotonic()
            try:
                reply = await asyncio.to_thread(self._store.exchange, batch)
            except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout):
                if self._limits.must_leave or not self._limits.has_lease:
                    raise LeaseLostError from None
                await asyncio.sleep(_IDLE_SECONDS)
            else:
                self._limits.note_renewal(started)
                self._results[: len(batch.results)] = reply.unstored
                self.tally = self.tally + reply.tally  # a new object: another thread reads it
                return reply

    async def _is_finished(self, receivers: LeasedReceivers, *, has_news: bool) -> bool:
        if self._limits.must_leave:
            return True
        if not receivers.are_idle:
            return False
        if not self._limits.taking_work:
            # What is left are results for rows that the application keeps locked.
            self._limits.leave_within_a_lease()
            return not self._results
        if self._results or (receivers.expect_work(self._intake.ready) and not has_news):
            return False
        try:
            await self._intake.look(everywhere=True)
        except psycopg.OperationalError:
            return False
        if has_news:
            self._wake.set()
        return not receivers.expect_work(self._intake.ready)

    async def _send(self, sender: Sender, dispatch: Dispatch) -> Result | None:
        row = dispatch.row
        whole = await self._intake.read_in_full(row) if row.lacks_payload else row
        if not whole or not self._limits.take_request():
            return None
        result = await sender.send(dispatch, whole)
        self._results.append(result)
        return result
