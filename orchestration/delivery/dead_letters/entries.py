"""Opens an entry of the dead letter queue, and finds one by its name."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Self, get_args

from orchestration.audit import Actor, record
from orchestration.audit.events import Event, publish
from orchestration.common.errors import ConflictError, NotFoundError
from orchestration.database import Queries, Transaction

SQL = Queries(__file__)

Kind = Literal["dispatch", "order", "outbox"]


@dataclass(frozen=True)
class NewDeadLetter:
    """Something that is to become a dead letter."""

    item_id: str
    target: str
    cause: str
    error: str
    attempts: int
    details: Mapping[str, Any] = field(default_factory=dict)
    occurred_at: datetime | None = None  # when the item itself came about


@dataclass(frozen=True, kw_only=True)
class DeadLetter(NewDeadLetter):
    id: int
    kind: Kind
    created_at: datetime
    pending_decision: dict[str, Any] | None
    resolution: str | None
    resolved_at: datetime | None
    resolved_by: str | None
    is_open: bool

    @property
    def reference(self) -> str:
        return reference(self.id)

    @property
    def reported_reason(self) -> str:
        """Why an order failed, in its workflow's own words, which may name a person."""
        return str(self.details.get("failure", {}).get("failureReason", ""))

    def with_reported_reason(self) -> Self:
        return replace(self, error=self.reported_reason or self.error)

    @property
    def last_status(self) -> int | None:
        """The HTTP or SMTP status that the error names. Upkeep wrote that text itself."""
        found = re.search(r"(?:HTTP |\()([1-9][0-9]{2})\b", self.error)
        return int(found[1]) if found and self.kind != "order" else None


def reference(entry_id: int) -> str:
    """An entry's public id. The prefix keeps it apart from a numeric order id."""
    return f"DL-{entry_id}"


def open_entries(
    tx: Transaction, actor: Actor, kind: Kind, table: str, entries: Sequence[NewDeadLetter]
) -> dict[str, str]:
    """Return the new entries' references by item. An item that already has one gets no other."""
    if not entries:
        return {}
    as_json = json.dumps([vars(entry) for entry in entries], default=datetime.isoformat)
    opened = {item: reference(key) for key, item in tx.tuples(SQL.open, kind=kind, entries=as_json)}
    if opened:
        record(tx, actor, "dead_lettered", table=table, keys=list(opened))
    events = [
        event("DeadLetterOpened", opened[each.item_id], kind, each)
        for each in entries
        if each.item_id in opened
    ]
    publish(tx, events, table)
    return opened


def event(name: str, entry_id: str, kind: Kind, entry: NewDeadLetter, **more: object) -> Event:
    facts = {"kind": kind, "itemId": entry.item_id, "target": entry.target, "cause": entry.cause}
    return Event(name, {"deadLetterId": entry_id, **facts, **more}, entry.item_id)


def exact_name(name: str) -> str:
    """For a reference that Upkeep wrote: the form in which no item's id is taken for it."""
    return re.sub(r"(?i)^DL-(?=[0-9]+$)", "entry:", name)


def find_entry(tx: Transaction, name: str) -> DeadLetter:
    """Find an entry by its reference, or an item's newest one. `order:17` says which is meant."""
    readings = {
        f"{entry.kind}:{name}": entry
        for entry in tx.fetch(DeadLetter, SQL.newest_by_kind, item_id=name)
    }
    if all(entry.kind == "outbox" for entry in readings.values()):
        readings.clear()  # a message's number is too easily a reference that lacks its prefix
    prefix, _, item_id = name.partition(":")
    if prefix in get_args(Kind):
        of_item = tx.fetch(DeadLetter, SQL.newest_by_kind, item_id=item_id)
        readings |= {f"{prefix}:{item_id}": entry for entry in of_item if entry.kind == prefix}
    elif match := re.fullmatch(r"(?:DL-|entry:)([0-9]{1,18})", name, re.IGNORECASE):
        numbered = tx.fetch(DeadLetter, SQL.by_id, id=int(match[1]))
        readings |= {f"entry:{entry.id}": entry for entry in numbered}
    if not readings:
        raise NotFoundError(f"there is no dead letter {name}; ids look like DL-17")
    if len({entry.id for entry in readings.values()}) > 1:
        choices = " or ".join(
            f"{exact} ({entry.reference}, {entry.kind} {entry.item_id}, "
            f"{entry.resolution or 'open'})"
            for exact, entry in readings.items()
        )
        raise ConflictError(f"{name} names several dead letters; write {choices}")
    return next(iter(readings.values()))


def open_entry_for(tx: Transaction, kind: Kind, item_id: str) -> DeadLetter | None:
    return tx.fetch_first(DeadLetter, SQL.open_for_item, kind=kind, item_id=item_id)
