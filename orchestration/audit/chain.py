"""Seals committed records into a hash chain, and verifies it."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, timedelta
from typing import Self

from orchestration.audit.records import Actor, Record, record
from orchestration.database import Database, Queries, Transaction
from orchestration.errors import UsageError

SQL = Queries(__file__)
_BATCH = 50  # records, each with a whole batch of keys
_MOST_PROBLEMS = 100


@dataclass(frozen=True, order=True)
class Link:
    """A place in the chain. Kept outside the database, it proves that nothing was cut off."""

    number: int
    hash: str

    def __str__(self) -> str:
        return f"{self.number}:{self.hash}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := re.fullmatch(r"([0-9]{1,18}):([0-9a-f]{64})", text.strip()):
            return cls(int(match[1]), match[2])
        raise UsageError("a chain head is a number, a colon and 64 hexadecimal digits")


@dataclass
class Verdict:
    head: Link
    records: int = 0
    anchors: int = 0
    problems: list[str] = field(default_factory=list)
    lost_anchors: list[Link] = field(default_factory=list)
    acknowledged_losses: int = 0

    def fault(self, problem: str) -> None:
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(problem)


def _following(previous: Link, number: int, row: Record) -> Link:
    # Stored chains depend on this exact form, which docs/audit.md specifies.
    content = [
        previous.hash,
        number,
        row.id,
        row.at.astimezone(UTC).isoformat(timespec="microseconds"),
        row.job,
        row.action,
        row.table_name,
        row.keys,
        row.run_id,
        row.operator,
        row.settings,
        row.details,
    ]
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return Link(number, hashlib.sha256(text.encode()).hexdigest())


def seal(database: Database) -> Link:
    """Chain every committed record that is not yet chained, and return the head."""
    while True:
        with database.transaction(lock_timeout="0") as tx:
            head = tx.fetch_one(Link, SQL.lock_head)
            rows = tx.fetch(Record, SQL.unsealed, limit=_BATCH)
            seals = []
            for row in rows:
                head = _following(head, head.number + 1, row)
                seals.append({"number": head.number, "record_id": row.id, "hash": head.hash})
            if seals:
                tx.run(SQL.seal, seals=json.dumps(seals), number=head.number, hash=head.hash)
        if len(rows) < _BATCH:
            return head


def verify(database: Database, anchors: Iterable[Link] = ()) -> Verdict:
    """Recompute the chain, and compare it with heads that were noted elsewhere."""
    with database.transaction(read_only=True) as tx:
        tx.lock("audit-pruning", shared=True)
        [ends] = tx.tuples(SQL.ends)
        start, verdict = Link(*ends[:2]), Verdict(Link(*ends[2:]))
        unseen = {anchor for anchor in anchors if anchor.number > start.number}
        verdict.anchors = len(unseen)
        excused = _walk(tx, start, verdict, unseen)
        for stray in tx.column(SQL.strays, limit=_MOST_PROBLEMS):
            verdict.fault(f"the row with id {stray} in audit_records is outside the chain")
    verdict.acknowledged_losses = len(unseen & excused)
    verdict.lost_anchors = sorted(unseen - excused)
    for anchor in verdict.lost_anchors:
        verdict.fault(f"record {anchor.number} was once the head, and is gone or rewritten")
    return verdict


def _walk(tx: Transaction, start: Link, verdict: Verdict, unseen: set[Link]) -> set[Link]:
    """Check each link and strike it from `unseen`. Return the anchors known to be lost."""
    previous, excused, vouched = start, set[Link](), start.number == 0
    for rows in tx.fetch_in_batches(
        Record, SQL.sealed, _BATCH, after=start.number, head=verdict.head.number
    ):
        for row in rows:
            assert row.number is not None
            stored = Link(row.number, row.hash or "")
            if row.number != previous.number + 1:
                verdict.fault(f"records {previous.number + 1} to {row.number - 1} were removed")
            elif row.id is None:
                verdict.fault(f"record {row.number} was removed")
            elif _following(previous, row.number, row) != stored:
                verdict.fault(f"record {row.number} was changed or moved")
            elif row.action == "audit_pruned":
                vouched |= row.details["through"] == str(start)
            elif row.action == "loss_acknowledged":
                excused.update(map(Link.parse, row.details["heads"]))
            unseen.discard(stored)
            previous = stored
            verdict.records += 1
    if previous != verdict.head:
        verdict.fault(f"the chain ends at {previous.number}, its head is {verdict.head.number}")
    if not vouched:
        verdict.fault(f"records up to {start.number} are gone, and no record says they were pruned")
    return excused


def acknowledge_loss(database: Database, actor: Actor, lost: list[Link], reason: str) -> None:
    """Put on record that these heads are gone for a known reason, such as a restored backup."""
    with database.transaction() as tx:
        details = {"heads": [str(head) for head in lost], "reason": reason}
        record(tx, actor, "loss_acknowledged", details=details)


def prune_chain(database: Database, actor: Actor, keep: timedelta) -> int:
    """Cut off the oldest records, up to the first that is still within its period."""
    with database.transaction(lock_timeout="0") as tx:
        tx.lock("audit-pruning")
        cut = tx.fetch_first(Link, SQL.last_prunable, keep=keep)
        if cut is None:
            return 0
        tx.run(SQL.move_checkpoint, number=cut.number, hash=cut.hash)
        pruned = tx.run(SQL.prune_records, number=cut.number)
        tx.run(SQL.prune_seals, number=cut.number)
        details = {"through": str(cut), "records": pruned}
        record(tx, actor, "audit_pruned", details=details)
    seal(database)  # until then the chain would look cut off
    return pruned
