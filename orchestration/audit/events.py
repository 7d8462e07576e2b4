"""Events, stored with the change and numbered after commit so that readers see no gaps."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from orchestration.database import Database, Queries, Transaction

SQL = Queries(__file__)


@dataclass(frozen=True)
class Event:
    type: str
    payload: Mapping[str, object]
    about_key: str | None = None


@dataclass(frozen=True)
class StoredEvent:
    number: int
    type: str
    payload: str  # JSON


def publish(tx: Transaction, events: Sequence[Event], table: str | None = None) -> None:
    if events:
        as_json = json.dumps([vars(event) for event in events], default=datetime.isoformat)
        tx.run(SQL.publish, events=as_json, table=table)
        tx.run("NOTIFY upkeep_events")


def events_after(database: Database, number: int, limit: int) -> list[StoredEvent]:
    with database.transaction() as tx:
        _number_committed(tx, limit)
        return tx.fetch(StoredEvent, SQL.events_after, number=number, limit=limit)


def newest_number(database: Database) -> int:
    """The number after which only events from now on will follow."""
    while True:
        with database.transaction() as tx:
            if not _number_committed(tx, 10_000):
                return int(tx.value(SQL.last_event_number))


def _number_committed(tx: Transaction, limit: int) -> int:
    if not tx.value(SQL.has_unnumbered):
        return 0
    tx.lock("event-numbers")
    return int(tx.value(SQL.number_events, limit=limit))
