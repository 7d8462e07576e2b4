"""The sweep: keeps a lane going for each receiver until the backlog or the budget is used up."""

import asyncio
import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

import psycopg
import uvloop

from orchestration.audit import Actor
from orchestration.database import Database
from orchestration.dispatch.desk import Desk, LeaseLostError, Reply, Request
from orchestration.dispatch.lane import Lane
from orchestration.dispatch.model import Dispatch, Result, Tally, body_of
from orchestration.dispatch.scout import Scout
from orchestration.dispatch.sender import Sender
from orchestration.dispatch.source import Source
from orchestration.dispatch.tuning import tuned_for_sending

_IDLE_SECONDS = 0.25
_PROGRESS_SECONDS = 10
_TURN_SECONDS = 30  # how long a receiver keeps its lane while others wait for one
_MOST_WAITING = 4000
_DEEPEST_LANE = 500


def sweep(
    database: Database,
    source: Source,
    actor: Actor,
    *,
    limit: int | None = None,
    progress: Callable[[Tally], None] = lambda _: None,
) -> Tally:
    """Send what is due, at most `limit` requests."""
    running = _Sweep(database, source, actor, limit)
    # In a thread of its own, the loop is out of reach of signal handlers and slow logging.
    with tuned_for_sending(), ThreadPoolExecutor(1) as thread:
        done = thread.submit(uvloop.run, running.run())
        try:
            while not wait([done], _PROGRESS_SECONDS).done:
                progress(running.tally)
        finally:
            running.interrupt()
    done.result()
    return running.tally


class _Sweep:
    def __init__(self, database: Database, source: Source, actor: Actor, limit: int | None) -> None:
        self.tally = Tally()
        self._database = database
        self._source = source
        self._actor = actor
        self._settings = source.settings.dispatch
        self._requests_left = limit
        self._lanes: dict[str, Lane] = {}
        self._last_turn: dict[str, float] = {}
        self._results: list[Result] = []
        self._numbers = itertools.count(1)
        self._wake = asyncio.Event()
        self._scout = Scout(database, source, self._wake)
        self._stop_taking_at = self._stop_at = self._lease_ends_at = math.inf

    def interrupt(self) -> None:
        """Give the requests in flight a moment, store what they bring, and leave."""
        self._stop_taking_at = 0
        self._stop_at = time.monotonic() + 5

    async def run(self) -> None:
        with closing(self._scout):
            await self._scout.look(everywhere=True)
            now = time.monotonic()
            budget = self._settings.time_budget.total_seconds()
            self._stop_taking_at = min(self._stop_taking_at, now + budget)
            self._lease_ends_at = now + self._settings.lease.total_seconds()
            desk = await asyncio.to_thread(Desk, self._database, self._source, self._actor)
            try:
                await self._send_everything(desk)
            except ExceptionGroup as failure:
                with suppress(psycopg.Error):
                    desk.leave(self._results, cleanly=False)
                raise failure.exceptions[0] from None
            desk.leave(self._results, cleanly=True)

    async def _send_everything(self, desk: Desk) -> None:
        with closing(Sender(self._source.settings)) as self._sender:
            async with asyncio.TaskGroup() as tasks:
                looking = tasks.create_task(self._scout.keep_looking())
                while True:
                    self._absorb(await self._exchange(desk, self._next_request()), tasks)
                    if await self._is_finished():
                        break
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_IDLE_SECONDS):
                            await self._wake.wait()
                    self._wake.clear()
                looking.cancel()
                for lane in self._lanes.values():
                    lane.abandon()

    @property
    def _taking_work(self) -> bool:
        return time.monotonic() < self._stop_taking_at and self._requests_left != 0

    async def _is_finished(self) -> bool:
        if time.monotonic() > self._stop_at:
            return True
        if not all(lane.is_idle for lane in self._lanes.values()):
            return False
        if not self._taking_work:
            # What is left are results for rows that the application keeps locked.
            patience = self._settings.lease.total_seconds()
            self._stop_at = min(self._stop_at, time.monotonic() + patience)
            return not self._results
        if self._results or self._has_prospects():
            return False
        try:
            await self._scout.look(everywhere=True)
        except psycopg.OperationalError:
            return False
        return not self._has_prospects()

    def _has_prospects(self) -> bool:
        survey = self._scout.survey
        others_will_share = 1 < survey.sweeps <= min(self._settings.max_sweeps, len(survey.targets))
        return bool(survey.unleased or survey.targets.keys() & self._lanes or others_will_share)

    def _next_request(self) -> Request:
        waiting = sum(len(lane.waiting) for lane in self._lanes.values())
        most = None if self._requests_left is None else max(self._requests_left - waiting, 0)
        request = Request(next(self._numbers), self._taking_work, list(self._results), most)
        request.lease = self._rebalance()
        targets = self._scout.survey.targets
        unstored = {result.dispatch.receiver for result in request.results}
        deepest = min(_DEEPEST_LANE, _MOST_WAITING // max(len(self._lanes), 1))
        for receiver, lane in list(self._lanes.items()):
            request.streaks |= lane.take_changed_streaks()
            if (
                lane.is_idle
                and receiver not in unstored
                and (lane.closing or receiver not in targets)
            ):
                request.release.append(receiver)
                self._last_turn[receiver] = time.monotonic()
                del self._lanes[receiver]
                continue
            if not lane.closing:
                request.wants.append(lane.want(targets.get(receiver, []), deepest))
            request.unfinished[receiver] = lane.unfinished()
        return request

    def _rebalance(self) -> list[str]:
        """Close lanes beyond this sweep's share, and return the receivers to ask for."""
        survey, settings = self._scout.survey, self._settings
        sharing = max(1, min(survey.sweeps, settings.max_sweeps))
        share = min(math.ceil(len(survey.targets) / sharing), settings.max_receivers)
        if not self._taking_work:
            share = 0
        open_lanes = [lane for lane in self._lanes.values() if not lane.closing]
        if share:  # a lane with nothing to send is about to be released anyway
            open_lanes = [lane for lane in open_lanes if lane.receiver in survey.targets]
        for lane in open_lanes[share:]:
            lane.close()
        candidates = [receiver for receiver in survey.unleased if receiver not in self._lanes]
        room = max(share - len(open_lanes), 0)
        if len(candidates) > room and share == settings.max_receivers:
            for lane in open_lanes[: len(candidates) - room]:
                if time.monotonic() - lane.opened_at > _TURN_SECONDS:
                    lane.close()
        return sorted(candidates, key=lambda receiver: self._last_turn.get(receiver, 0))[:room]

    async def _exchange(self, desk: Desk, request: Request) -> Reply:
        while True:
            started = time.monotonic()
            try:
                reply = await asyncio.to_thread(desk.exchange, request)
            except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout):
                if time.monotonic() > min(self._lease_ends_at, self._stop_at):
                    raise LeaseLostError from None
                await asyncio.sleep(_IDLE_SECONDS)
            else:
                self._lease_ends_at = started + self._settings.lease.total_seconds()
                self._results[: len(request.results)] = reply.unstored
                return reply

    def _absorb(self, reply: Reply, tasks: asyncio.TaskGroup) -> None:
        self.tally = self.tally + reply.tally  # a new object, because another thread reads it
        for receiver, target in reply.given_up:
            self._lanes[receiver].forget_streak(target)
        claimed = defaultdict(list)
        for dispatch in reply.claimed.dispatches:
            claimed[dispatch.receiver].append(dispatch)
        picked = Counter(reply.claimed.picked)
        for receiver, lane in self._lanes.items():
            lane.feed(claimed[receiver], picked[receiver], tasks)
        for receiver, streaks in reply.leased.items():
            self._lanes[receiver] = Lane(receiver, streaks, self._settings, self._send, self._wake)
            self._wake.set()

    async def _send(self, dispatch: Dispatch) -> Result | None:
        row = dispatch.row
        if row.size and row.payload is None:
            row = await self._scout.read_in_full(row.id)
            if row is None or (row.size and row.payload is None):
                return None
        if time.monotonic() > self._lease_ends_at or self._requests_left == 0:
            return None
        if self._requests_left:
            self._requests_left -= 1
        result = await self._sender.send(dispatch, body_of(row, row.payload, self._settings))
        self._results.append(result)
        return result
