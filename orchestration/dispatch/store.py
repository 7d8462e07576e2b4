"""The sweep's side of the database: one transaction renews, stores and claims."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from uuid import uuid4

from orchestration.audit import Actor
from orchestration.database import Database, Queries, Transaction
from orchestration.database.connection import milliseconds
from orchestration.dispatch.backlog import BY_INDEX
from orchestration.dispatch.claims import Claimed, Want, claim
from orchestration.dispatch.model import Result, Tally
from orchestration.dispatch.pausing import Pauses, Target
from orchestration.dispatch.results import ResultStore
from orchestration.dispatch.source import Source
from orchestration.errors import UpkeepError

SWEEP = Queries(__file__, "sweep.sql")


class LeaseLostError(UpkeepError):
    def __init__(self) -> None:
        super().__init__("the sweep could not renew its lease, and stopped; another takes over")


@dataclass
class Batch:
    number: int
    taking_work: bool
    results: list[Result]
    most_claims: int | None
    streaks: dict[Target, int] = field(default_factory=dict)
    # By receiver: the rows that are waiting or in flight.
    unfinished: dict[str, list[str]] = field(default_factory=dict)
    wants: list[Want] = field(default_factory=list)
    lease: list[str] = field(default_factory=list)
    release: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Reply:
    tally: Tally
    unstored: list[Result]
    given_up: list[Target]
    claimed: Claimed
    leased: dict[str, dict[str, int]]  # each new receiver's failure streaks, by target


class SweepStore:
    def __init__(self, database: Database, source: Source, actor: Actor) -> None:
        self._database = database
        self._source = source
        self._actor = actor
        self._lease = source.settings.dispatch.lease
        self._id = uuid4()
        self._pauses = Pauses(source, actor)
        self._last_reply: Reply | None = None

    def register(self) -> None:
        with self._database.transaction() as tx:
            self._results = ResultStore(tx, self._source, self._actor)
            self._pauses.forget_idle(tx)
            tx.run(SWEEP.remove_dead_sweeps)
            tx.run(SWEEP.register, sweep=self._id, run_id=self._actor.run_id, lease=self._lease)

    def exchange(self, batch: Batch) -> Reply:
        """Safe to repeat with the same batch, should the connection break at any point."""
        with self._database.transaction(
            read_only=False,
            idle_in_transaction_session_timeout=milliseconds(self._lease),
            lock_timeout="1s",
            **BY_INDEX,
        ) as tx:
            last_batch = tx.value(
                SWEEP.renew, sweep=self._id, lease=self._lease, taking_work=batch.taking_work
            )
            if last_batch is None:
                raise LeaseLostError
            if last_batch != batch.number or self._last_reply is None:
                self._last_reply = self._carry_out(tx, batch)
                tx.run(SWEEP.mark_batch, sweep=self._id, batch=batch.number)
            return self._last_reply

    def leave(self, unstored: list[Result], *, cleanly: bool) -> None:
        """A sweep that failed stays registered, so that its claims count as a crash."""
        with self._database.transaction() as tx:
            if unstored:
                self._results.log_as_late(tx, unstored)
            if cleanly:
                tx.run(SWEEP.unregister, sweep=self._id)

    def _carry_out(self, tx: Transaction, batch: Batch) -> Reply:
        tally, unstored = self._results.store(tx, batch.results)
        self._pauses.store_streaks(tx, batch.streaks)
        given_up = self._pauses.expired(tx, batch.results)
        tally += self._pauses.give_up(tx, given_up)

        unfinished = defaultdict(list, {name: list(ids) for name, ids in batch.unfinished.items()})
        for result in unstored:
            unfinished[result.dispatch.receiver].append(result.dispatch.row.id)
        ids = [key for keys in unfinished.values() for key in keys]
        claimed = claim(tx, self._source, self._actor, batch.wants, ids, batch.most_claims)
        for dispatch in claimed.dispatches:
            unfinished[dispatch.receiver].append(dispatch.row.id)
        changed = {result.dispatch.receiver for result in batch.results} | {*claimed.picked}
        if changed:
            claims = json.dumps({receiver: unfinished[receiver] for receiver in changed})
            tx.run(SWEEP.note_claims, sweep=self._id, claims=claims)

        leased = self._change_leases(tx, batch)
        return Reply(tally + claimed.tally, unstored, given_up, claimed, leased)

    def _change_leases(self, tx: Transaction, batch: Batch) -> dict[str, dict[str, int]]:
        if batch.release:
            tx.run(SWEEP.release, sweep=self._id, receivers=batch.release)
        if not batch.lease:
            return {}
        tx.run(SWEEP.remove_dead_sweeps)
        leased = tx.column(SWEEP.lease, sweep=self._id, receivers=batch.lease)
        return self._pauses.load_streaks(tx, leased)
