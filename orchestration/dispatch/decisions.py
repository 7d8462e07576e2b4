"""Carries out what a person decided about dead-lettered dispatches."""

from collections.abc import Sequence

from orchestration.database import Queries, Transaction
from orchestration.database.isolation import RowRefusedError
from orchestration.dead_letters.entries import Entry
from orchestration.dead_letters.resolution import Outcome, Resolver
from orchestration.dispatch.source import Source

SQL = Queries(__file__)


def resolve_dispatches(resolver: Resolver, entries: Sequence[Entry]) -> list[Outcome]:
    with resolver.database.transaction(read_only=True) as tx:
        source = Source.checked(tx, resolver.settings)
    if resolver.decision.resolution == "cancelled":
        update = source.update(SQL.touch, resolved_at="now()", resolved_by="%(by)s")
    elif source.table.column_name("max_attempts"):
        raised = "coalesce({attempt_count}, 1) + upkeep_set"
        update = source.update(SQL.grant_attempts, next_retry_at="now()", max_attempts=raised)
    else:  # with no limit to raise, the count has to start again
        update = source.update(SQL.touch, next_retry_at="now()", attempt_count="0")

    def effect(tx: Transaction, some: Sequence[Entry]) -> None:
        ids = [entry.item_id for entry in some]
        unresolved = tx.column(source.query(SQL.lock_unresolved), ids=ids)
        by = tx.encoding.fit(resolver.decision.by)
        if tx.run(update, ids=unresolved, items=unresolved, by=by) != len(ids):
            raise RowRefusedError("the application has already resolved or deleted the row")

    return resolver.in_transactions(entries, source.table.label, effect)
