"""Seals committed records into a hash chain, and prunes its oldest end."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import UTC, timedelta
from typing import Self

from orchestration.audit.records import Actor, Record, record
from orchestration.common.errors import UsageError
from orchestration.database import Database, Queries

SQL = Queries(__file__)
BATCH = 50  # records, each with a whole batch of keys
_SEALED_AT_ONCE = 10  # right after a run, whose batches may be large


@dataclass(frozen=True, order=True)
class ChainLink:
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


def following(previous: ChainLink, number: int, row: Record) -> ChainLink:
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
    return ChainLink(number, hashlib.sha256(text.encode()).hexdigest())


def seal(database: Database) -> ChainLink:
    """Chain every committed record that is not yet chained, and return the head."""
    while True:
        with database.transaction(lock_timeout="0") as tx:
            head = tx.fetch_one(ChainLink, SQL.lock_head)
            rows = tx.fetch(Record, SQL.unsealed, limit=_SEALED_AT_ONCE)
            seals = []
            for row in rows:
                head = following(head, head.number + 1, row)
                seals.append({"number": head.number, "record_id": row.id, "hash": head.hash})
            if seals:
                tx.run(SQL.seal, seals=json.dumps(seals), number=head.number, hash=head.hash)
        if len(rows) < _SEALED_AT_ONCE:
            return head


def acknowledge_loss(database: Database, actor: Actor, lost: list[ChainLink], reason: str) -> None:
    """Put on record that these heads are gone for a known reason, such as a restored backup."""
    with database.transaction() as tx:
        details = {"heads": [str(head) for head in lost], "reason": reason}
        record(tx, actor, "loss_acknowledged", details=details)


def prune_chain(database: Database, actor: Actor, keep: timedelta) -> int:
    """Cut off the oldest records, up to the first that is still within its period."""
    with database.transaction(lock_timeout="0") as tx:
        tx.lock("audit-pruning")
        cut = tx.fetch_first(ChainLink, SQL.last_prunable, keep=keep)
        if cut is None:
            return 0
        tx.run(SQL.move_checkpoint, number=cut.number, hash=cut.hash)
        pruned = tx.run(SQL.prune_records, number=cut.number)
        tx.run(SQL.drop_checkpoint)
        tx.run(SQL.prune_seals, number=cut.number)
        details = {"through": str(cut), "records": pruned}
        record(tx, actor, "audit_pruned", details=details)
    seal(database)  # until then the chain would look cut off
    return pruned
