"""The sweep's side of the database: one transaction renews, stores and claims."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from uuid import uuid4

from orchestration.audit import Actor
from orchestration.common.errors import UpkeepError
from orchestration.database import Database, Queries, Transaction
from orchestration.database.connection import milliseconds
from orchestration.delivery.webhooks.backlog import BY_INDEX
from orchestration.delivery.webhooks.claims import Claimed, Want, claim
from orchestration.delivery.webhooks.fitting import note_source
from orchestration.delivery.webhooks.model import Dispatch, SendResult, Tally
from orchestration.delivery.webhooks.pausing import Underway
from orchestration.delivery.webhooks.results import ResultStore
from orchestration.delivery.webhooks.source import Source

SWEEP = Queries(__file__, "sweep.sql")


class LeaseLostError(UpkeepError):
    def __init__(self) -> None:
        super().__init__("the sweep could not renew its lease, and stopped; another takes over")


@dataclass
class SweepBatch:
    number: int
    taking_work: bool
    results: list[SendResult]
    most_claims: int | None
    is_retiring: bool
    unfinished: list[Dispatch] = field(default_factory=list)  # waiting, or in flight
    wants: list[Want] = field(default_factory=list)
    lease: list[str] = field(default_factory=list)
    release: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Reply:
    tally: Tally
    unstored: list[SendResult]
    claimed: Claimed
    leased: list[str]


class SweepStore:
    def __init__(self, database: Database, source: Source, actor: Actor) -> None:
        self._database = database
        self._source = source
        self._actor = actor
        self._lease = source.settings.dispatch.lease
        self._id = uuid4()
        self._last_reply: Reply | None = None

    def register(self) -> None:
        with self._database.transaction() as tx:
            self._results = ResultStore(tx, self._source, self._actor)
            note_source(tx, self._source.settings)
            tx.run(SWEEP.remove_dead_sweeps)
            tx.run(SWEEP.register, sweep=self._id, run_id=self._actor.run_id, lease=self._lease)

    def exchange(self, batch: SweepBatch) -> Reply:
        """Safe to repeat with the same batch, should the connection break at any point."""
        with self._database.transaction(
            read_only=False,
            idle_in_transaction_session_timeout=milliseconds(self._lease),
            lock_timeout="1s",
            **BY_INDEX,
        ) as tx:
            last_batch = tx.value(
                SWEEP.renew,
                sweep=self._id,
                lease=self._lease,
                taking_work=batch.taking_work,
                is_retiring=batch.is_retiring,
            )
            if last_batch is None:
                raise LeaseLostError
            if last_batch != batch.number or self._last_reply is None:
                self._last_reply = self._carry_out(tx, batch)
                tx.run(SWEEP.mark_batch, sweep=self._id, batch=batch.number)
            return self._last_reply

    def leave(self, unstored: list[SendResult], *, cleanly: bool) -> None:
        """A sweep that failed stays registered, so that its claims count as a crash."""
        with self._database.transaction() as tx:
            if unstored:
                self._results.log_as_late(tx, unstored)
            if cleanly:
                tx.run(SWEEP.unregister, sweep=self._id)

    def _carry_out(self, tx: Transaction, batch: SweepBatch) -> Reply:
        wanted = {(want.receiver, target) for want in batch.wants for target in want.targets}
        tally, unstored = self._results.store(tx, batch.results, Underway(batch.unfinished, wanted))
        unfinished = [*batch.unfinished, *(result.dispatch for result in unstored)]
        claimed = claim(tx, self._source, self._actor, batch.wants, unfinished, batch.most_claims)
        if changed := {result.dispatch.receiver for result in batch.results} | {*claimed.picked}:
            self._note_claims(tx, changed, [*unfinished, *claimed.dispatches])
        return Reply(tally + claimed.tally, unstored, claimed, self._change_leases(tx, batch))

    def _note_claims(self, tx: Transaction, receivers: set[str], claims: list[Dispatch]) -> None:
        """If this sweep dies, another can then tell which rows it died with."""
        ids = defaultdict(list)
        for dispatch in claims:
            ids[dispatch.receiver].append(dispatch.row.id)
        as_json = json.dumps({receiver: ids[receiver] for receiver in receivers})
        tx.run(SWEEP.note_claims, sweep=self._id, claims=as_json)

    def _change_leases(self, tx: Transaction, batch: SweepBatch) -> list[str]:
        if batch.release:
            tx.run(SWEEP.release, sweep=self._id, receivers=batch.release)
        if not batch.lease:
            return []
        tx.run(SWEEP.remove_dead_sweeps)
        return tx.column(SWEEP.lease, sweep=self._id, receivers=batch.lease)
