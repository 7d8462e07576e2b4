"""The sweep: sends due rows until the backlog or the time budget is used up."""

import asyncio
import itertools
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import aclosing, closing, suppress
from functools import partial

import psycopg
import uvloop

from orchestration.audit import Actor
from orchestration.database import Database
from orchestration.delivery.webhooks.intake import Intake
from orchestration.delivery.webhooks.limits import PayloadBudget, SweepLimits
from orchestration.delivery.webhooks.model import Dispatch, RunningTally, SendResult, Tally
from orchestration.delivery.webhooks.receiver_queue import ReceiverQueue
from orchestration.delivery.webhooks.receivers import LeasedReceivers
from orchestration.delivery.webhooks.sender import Sender
from orchestration.delivery.webhooks.source import Source
from orchestration.delivery.webhooks.store import LeaseLostError, Reply, SweepBatch, SweepStore
from orchestration.delivery.webhooks.tuning import tuned_for_sending
from orchestration.delivery.webhooks.unreadable import UnreadableError, UnreadableRows

_IDLE_SECONDS = 0.25
_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_BETWEEN_RENEWALS = 2
_PROGRESS_SECONDS = 10


def sweep(
    database: Database,
    source: Source,
    actor: Actor,
    *,
    limit: int | None = None,
    linger: bool = False,
    progress: Callable[[Tally], None] = lambda _: None,
) -> Tally:
    """Send what is due, at most `limit` requests. With `linger`, stay for rows that follow."""
    lingers = linger and bool(source.settings.dispatch.linger)
    limits = SweepLimits(source.settings.dispatch, limit, lingers=lingers)
    running = _Sweep(database, source, actor, limits, lingers=lingers)
    # In a thread of its own, the loop is out of reach of signal handlers and slow logging.
    with tuned_for_sending(), ThreadPoolExecutor(1) as thread:
        done = thread.submit(uvloop.run, running.run())
        try:
            _report_until_done(done, running, progress)
        except BaseException as error:
            # Being stopped is no failure for a sweep that had caught up.
            if isinstance(error, Exception) or not running.has_waited:
                raise
        finally:
            limits.interrupt()
    done.result()
    return running.tally.so_far


def _report_until_done(
    done: Future[None], running: "_Sweep", progress: Callable[[Tally], None]
) -> None:
    reported = None
    while not wait([done], _PROGRESS_SECONDS * (6 if running.has_waited else 1)).done:
        if not running.has_waited or running.tally.so_far != reported:
            progress(reported := running.tally.so_far)


class _Sweep:
    """Passes claimed rows from the store to the receivers' queues, and their results back."""

    def __init__(
        self,
        database: Database,
        source: Source,
        actor: Actor,
        limits: SweepLimits,
        *,
        lingers: bool,
    ) -> None:
        self.tally = RunningTally()
        self.has_waited = False
        self._is_waiting = False  # for new rows, with nothing else to do
        self._settings = source.settings
        self._limits = limits
        self._intake = Intake(database, source, actor, self.tally, lingers=lingers)
        self._unreadable = UnreadableRows(database, source, actor, self.tally)
        self._store = SweepStore(database, source, actor)
        self._results: list[SendResult] = []
        self._wake = asyncio.Event()

    async def run(self) -> None:
        with closing(self._intake):
            await self._intake.start()
            self._limits.start()
            if self._intake.ready.has_retiring_sweep:
                self._limits.note_work()
            self._store.register()
            try:
                async with aclosing(Sender(self._settings)) as sender, asyncio.TaskGroup() as tasks:
                    await self._send_everything(sender, tasks)
            except ExceptionGroup as failure:
                # Settings that do not fit are no crash, and must not keep the receivers leased.
                is_misfit = isinstance(failure.exceptions[0], UnreadableError)
                with suppress(psycopg.Error):
                    self._store.leave(self._results, cleanly=is_misfit)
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
        looking = tasks.create_task(self._keep_looking())
        renewal = min(self._settings.dispatch.lease.total_seconds() / 4, _SECONDS_BETWEEN_RENEWALS)
        for number in itertools.count(1):
            batch = self._next_batch(number, receivers)
            receivers.take(await self._exchange(batch))
            if batch.results:
                self._limits.note_work()
            if await self._is_finished(receivers, has_news=bool(batch.results)):
                break
            self._is_waiting = self._limits.is_lingering and not (receivers.queues or self._results)
            self.has_waited |= self._limits.is_lingering and receivers.are_idle
            with suppress(TimeoutError):
                async with asyncio.timeout(renewal if self._is_waiting else _IDLE_SECONDS):
                    await self._wake.wait()
            self._wake.clear()
        looking.cancel()
        for queue in receivers.queues.values():
            queue.abandon()

    async def _keep_looking(self) -> None:
        """A sweep polls, since LISTEN needs a trigger on the table and does not pass a pooler."""
        limits, intake, found = self._limits, self._intake, False
        while True:
            usual = _SECONDS_BETWEEN_LOOKS if limits.is_lingering else _IDLE_SECONDS
            await asyncio.sleep(usual / 4 if found else usual)  # rows tend to come in runs
            found = False
            # The sweep's lease decides how long an outage may last.
            with suppress(psycopg.OperationalError):
                found = await intake.look(ready_within=1 if self._is_waiting else _IDLE_SECONDS)
            has_successor = intake.ready.has_retiring_sweep and intake.ready.sweeps
            if intake.is_schema_upgraded or (limits.is_retiring and has_successor):
                limits.stop_lingering()
            if found or intake.ready.unleased or (self._is_waiting and not limits.is_lingering):
                self._wake.set()

    def _next_batch(self, number: int, receivers: LeasedReceivers) -> SweepBatch:
        left = self._limits.requests_left
        most_claims = None if left is None else max(left - receivers.waiting, 0)
        taking_work, is_retiring = self._limits.taking_work, self._limits.is_retiring
        batch = SweepBatch(number, taking_work, list(self._results), most_claims, is_retiring)
        receivers.fill_in(batch, self._intake.ready)
        return batch

    async def _exchange(self, batch: SweepBatch) -> Reply:
        exchange = partial(self._store.exchange, batch)
        while True:
            started = time.monotonic()
            try:
                reply = await asyncio.to_thread(self._unreadable.despite, exchange)
            except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout):
                if self._limits.must_leave or not self._limits.has_lease:
                    raise LeaseLostError from None
                await asyncio.sleep(_IDLE_SECONDS)
            else:
                self._limits.note_renewal(started)
                self._results[: len(batch.results)] = reply.unstored
                self.tally.add(reply.tally)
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
        if self._results or self._limits.is_lingering:
            return False
        if receivers.expect_work(self._intake.ready) and not has_news:
            return False
        try:
            await self._intake.look(everywhere=True)
        except psycopg.OperationalError:
            return False
        if has_news:
            self._wake.set()
        return not receivers.expect_work(self._intake.ready)

    async def _send(self, sender: Sender, dispatch: Dispatch) -> SendResult | None:
        row = dispatch.row
        whole = await self._intake.read_in_full(row) if row.lacks_payload else row
        if not whole or not self._limits.take_request():
            return None
        result = await sender.send(dispatch, whole)
        self._results.append(result)
        return result
