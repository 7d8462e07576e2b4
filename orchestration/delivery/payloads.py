"""What a dispatch, an order or a message carries. It may be personal data."""

from contextlib import suppress
from dataclasses import dataclass

import psycopg

from orchestration.database import Queries, Query, Transaction
from orchestration.delivery.dead_letters.entries import Kind
from orchestration.delivery.orders.service import TABLE as ORDERS
from orchestration.delivery.webhooks.attempts import LoggedAttempt, logged_attempts
from orchestration.delivery.webhooks.source import Source
from orchestration.settings import Settings

SQL = Queries(__file__, "payloads.sql")
MOST_CHARACTERS = 100_000


@dataclass(frozen=True)
class Payload:
    text: str  # empty if there is none, or no longer
    is_cut: bool
    answered: list[LoggedAttempt]  # those of which the receiver's answer was kept


def table_of(tx: Transaction, settings: Settings, kind: Kind) -> str:
    """The name under which the audit trail has items of this kind."""
    if kind == "dispatch":
        return Source.find(tx, settings).table.label
    return ORDERS if kind == "order" else "upkeep.outbox"


def read_payload(tx: Transaction, settings: Settings, kind: Kind, item_id: str) -> Payload:
    query: Query = SQL.order_payload if kind == "order" else SQL.message_payload
    attempts, text = [], ""
    with suppress(psycopg.DataError), tx.savepoint():  # the id is no value of the key's type
        if kind == "dispatch":
            query = Source.find(tx, settings).query(SQL.dispatch_payload)
            attempts = logged_attempts(tx, item_id)
        text = tx.value(query, id=item_id, most=MOST_CHARACTERS + 1) or ""
    answered = [each for each in attempts if each.answer]
    return Payload(text[:MOST_CHARACTERS], len(text) > MOST_CHARACTERS, answered)
