"""Recomputes the audit chain: all of it, or what is new since it was last found whole."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from orchestration.audit.chain import BATCH, ChainLink, following
from orchestration.audit.records import Record
from orchestration.database import Database, Queries, Transaction

SQL = Queries(__file__)
_MOST_PROBLEMS = 100

# The heads that were noted outside the database: all, or else at least the newest.
Anchors = Callable[[bool], list[ChainLink]]


@dataclass
class Verdict:
    head: ChainLink
    whole_at: datetime  # when all of the chain was last recomputed
    records: int = 0
    anchors: int = 0
    problems: list[str] = field(default_factory=list)
    lost_anchors: list[ChainLink] = field(default_factory=list)
    acknowledged_losses: int = 0

    def fault(self, problem: str) -> None:
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(problem)


@dataclass(frozen=True)
class _Checkpoint:
    number: int
    hash: str
    record_id: int
    records: int
    whole_at: datetime
    is_stale: bool


def verify(database: Database, anchors: Iterable[ChainLink] = ()) -> Verdict:
    """Recompute the whole chain, and compare it with heads that were noted elsewhere."""
    with database.transaction(read_only=True) as tx:
        start, head = _ends(tx)
        verdict = Verdict(head, tx.now())
        unseen = {anchor for anchor in anchors if anchor.number > start.number}
        verdict.anchors = len(unseen)
        found = _walk(tx, start, head.number, verdict, unseen)
        _finish(tx, found, verdict, from_id=-(2**63))
    if start.number and str(start) not in found.pruned:
        verdict.fault(f"records up to {start.number} are gone, and no record says they were pruned")
    verdict.acknowledged_losses = len(unseen & found.lost)
    verdict.lost_anchors = sorted(unseen - found.lost)
    for anchor in verdict.lost_anchors:
        verdict.fault(f"record {anchor.number} was once the head, and is gone or rewritten")
    return verdict


def verify_recent(
    database: Database, anchors: Anchors, also: tuple[datetime, datetime] | None = None
) -> Verdict:
    """Go on from the checkpoint, and recompute the records of the period `also`.

    Once a day, and whenever anything is amiss, this is a verification of the whole chain.
    """
    with database.transaction(read_only=True) as tx:
        (start, head), checkpoint = _ends(tx), tx.fetch_first(_Checkpoint, SQL.checkpoint)
        if checkpoint and not checkpoint.is_stale:
            verdict = Verdict(head, checkpoint.whole_at, checkpoint.records)
            recent = set(anchors(False))
            verdict.anchors, last = len(recent), ChainLink(checkpoint.number, checkpoint.hash)
            found = _walk(tx, last, head.number, verdict, set())
            _finish(tx, found, verdict, checkpoint.record_id)
            if also:
                verdict.problems += _period_problems(tx, start, verdict, *also)
            noted = [link for link in (last, *recent) if link.number > start.number]
            if not verdict.problems and all(_link(tx, link.number) == link for link in noted):
                return verdict
    return verify(database, anchors(True))


def remember(tx: Transaction, verdict: Verdict) -> None:
    """A chain that does not hold has no checkpoint, so it is red until all of it holds again."""
    tx.lock("audit-checkpoint")
    tx.run(SQL.drop_checkpoint)
    if not verdict.problems:
        tx.run(
            SQL.set_checkpoint,
            **vars(verdict.head),
            records=verdict.records,
            whole_at=verdict.whole_at,
        )


@dataclass
class _Found:
    last: ChainLink
    pruned: set[str] = field(default_factory=set)  # through which links, by their own account
    lost: set[ChainLink] = field(default_factory=set)  # heads that are on record as lost


def _ends(tx: Transaction) -> tuple[ChainLink, ChainLink]:
    tx.lock("audit-pruning", shared=True)
    [ends] = tx.tuples(SQL.ends)
    return ChainLink(*ends[:2]), ChainLink(*ends[2:])


def _link(tx: Transaction, number: int) -> ChainLink | None:
    return tx.fetch_first(ChainLink, SQL.link, number=number)


def _walk(
    tx: Transaction, after: ChainLink, through: int, verdict: Verdict, unseen: set[ChainLink]
) -> _Found:
    """Check each link, and strike it from `unseen`."""
    found = _Found(after)
    for rows in tx.fetch_in_batches(Record, SQL.sealed, BATCH, after=after.number, head=through):
        for row in rows:
            stored, previous = ChainLink(row.number or 0, row.hash or ""), found.last
            if stored.number != previous.number + 1:
                verdict.fault(f"records {previous.number + 1} to {stored.number - 1} were removed")
            elif row.id is None:
                verdict.fault(f"record {row.number} was removed")
            elif following(previous, stored.number, row) != stored:
                verdict.fault(f"record {row.number} was changed or moved")
            elif row.action == "audit_pruned":
                found.pruned.add(row.details["through"])
            elif row.action == "loss_acknowledged":
                found.lost.update(map(ChainLink.parse, row.details["heads"]))
            unseen.discard(stored)
            found.last = stored
            verdict.records += 1
    return found


def _finish(tx: Transaction, found: _Found, verdict: Verdict, from_id: int) -> None:
    if found.last != verdict.head:
        verdict.fault(f"the chain ends at {found.last.number}, its head is {verdict.head.number}")
    for stray in tx.column(SQL.strays, from_id=from_id, limit=_MOST_PROBLEMS):
        verdict.fault(f"the row with id {stray} in audit_records is outside the chain")


def _period_problems(
    tx: Transaction, start: ChainLink, recent: Verdict, since: datetime, until: datetime
) -> list[str]:
    """With one record more at the end, which ties the period to the rest of the chain."""
    [(first, last)] = tx.tuples(SQL.numbers_between, since=since, until=until)
    verdict = Verdict(recent.head, recent.whole_at)
    if first:
        _walk(tx, _link(tx, first - 1) or start, last + 1, verdict, set())
    return verdict.problems
