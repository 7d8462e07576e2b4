"""Carries out what a person decided about dead-lettered messages."""

from collections.abc import Sequence

from orchestration.database import Queries, Transaction
from orchestration.database.isolation import RowRefusedError
from orchestration.delivery.dead_letters.entries import DeadLetter
from orchestration.delivery.dead_letters.resolution import Outcome, Resolver
from orchestration.outbox.messages import TABLE

SQL = Queries(__file__)


def resolve_messages(resolver: Resolver, entries: Sequence[DeadLetter]) -> list[Outcome]:
    query = SQL.cancel if resolver.decision.resolution == "cancelled" else SQL.requeue

    def effect(tx: Transaction, some: Sequence[DeadLetter]) -> None:
        if tx.run(query, ids=[entry.item_id for entry in some]) != len(some):
            raise RowRefusedError("the message no longer exists")

    return resolver.in_transactions(entries, TABLE, effect)
