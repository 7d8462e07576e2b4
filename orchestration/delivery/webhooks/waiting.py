"""The rows that wait for one target on one receiver: refunding them, and giving them up."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from orchestration.audit import Actor, record
from orchestration.database import Queries, Transaction
from orchestration.database.isolation import isolate_refusals
from orchestration.delivery.pauses import Path
from orchestration.delivery.webhooks.addresses import receiver_for
from orchestration.delivery.webhooks.dead import dead_letter, new_entry
from orchestration.delivery.webhooks.model import DueDispatch, Tally
from orchestration.delivery.webhooks.rows import LockedRow, RowWriter, lock_rows
from orchestration.delivery.webhooks.source import Source

SQL = Queries(__file__)
SWEEP = Queries(__file__, "sweep.sql")
_BATCH = 5000


def queued_for(
    tx: Transaction, path: Path, *, but: Sequence[str] = (), limit: int = 1
) -> list[str]:
    return tx.column(SWEEP.queued_for, **vars(path), but=list(but), limit=limit)


@dataclass
class WaitingRows:
    tx: Transaction
    source: Source
    actor: Actor
    path: Path
    taken: list[str]  # rows that the sweep is still sending, which are left alone
    tally: Tally = field(default_factory=Tally)

    @property
    def table(self) -> str:
        return self.source.table.label

    def is_empty(self) -> bool:
        return not queued_for(self.tx, self.path)

    def refund(self, item_ids: list[str], since: datetime) -> list[str]:
        tx, ids = self.tx, sorted({*item_ids} - {*self.taken})
        if not ids:
            return []
        # A row that a person has already retried or escalated is left as that person decided.
        undecided = set(ids) - set(tx.column(SWEEP.decided_since, ids=ids, since=since))
        rows, _ = lock_rows(tx, self.source, undecided, wait=False)
        free = [row for row in rows.values() if row.is_unsettled]

        def give_back(some: Sequence[LockedRow]) -> None:
            lost = Counter(tx.column(SWEEP.refund, ids=[row.id for row in some], since=since))
            fewer = {row.id: row.attempts - lost[row.id] for row in some}
            losers = [row for row in some if lost[row.id]]
            RowWriter(self.source).reopen(tx, losers, "attempt_count", fewer)

        refused = {row.id for row, _ in isolate_refusals(tx, free, give_back)}
        if refunded := sorted({row.id for row in free} - refused):
            record(tx, self.actor, "refunded", table=self.table, keys=refunded)
        return refunded

    def give_up(self, error: str) -> None:
        tx, route = self.tx, (self.path.receiver, self.path.target)
        while ids := queued_for(tx, self.path, but=self.taken, limit=_BATCH):
            rows = tx.fetch(DueDispatch, self.source.query(SQL.read), ids=ids, inline=0)
            # A row whose URL has been corrected meanwhile is only taken out of the queue.
            same = [row for row in rows if (receiver_for(row.origin), row.target) == route]
            entries = [new_entry(row, "target_down", error) for row in same]
            self.tally += dead_letter(tx, self.source, self.actor, entries)
            tx.run(SQL.dequeue, ids=ids)
