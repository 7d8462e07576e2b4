"""Carries out what a person decided about dead-lettered dispatches."""

from collections.abc import Sequence
from dataclasses import replace

from orchestration.database import Queries, Transaction
from orchestration.database.isolation import RowRefusedError
from orchestration.delivery.dead_letters.entries import DeadLetter
from orchestration.delivery.dead_letters.resolution import Outcome, Resolver
from orchestration.delivery.pauses.paths import paused_targets
from orchestration.delivery.webhooks.fitting import checked_source
from orchestration.delivery.webhooks.rows import RowWriter, lock_rows

SQL = Queries(__file__)


def resolve_dispatches(resolver: Resolver, entries: Sequence[DeadLetter]) -> list[Outcome]:
    with resolver.database.transaction(read_only=True) as tx:
        source = checked_source(tx, resolver.settings)
        paused = paused_targets(tx)
    writer, decision = RowWriter(source), resolver.decision

    def effect(tx: Transaction, some: Sequence[DeadLetter]) -> None:
        ids = [entry.item_id for entry in some]
        rows = [r for r in lock_rows(tx, source, ids, wait=True)[0].values() if r.is_unsettled]
        if len(rows) != len(ids):
            raise RowRefusedError("the application has already resolved or deleted the row")
        if decision.resolution == "cancelled":
            writer.cancelled(tx, ids, tx.encoding.fit(decision.by))
        elif source.table.column_name("max_attempts"):
            granted = dict(tx.tuples(SQL.first_limits, ids=ids))
            writer.reopen(
                tx, rows, "max_attempts", {r.id: r.attempts + granted[r.id] for r in rows}
            )
        else:  # with no limit to raise, the count has to start again
            writer.reopen(tx, rows, "attempt_count", dict.fromkeys(ids, 0))

    return [
        replace(
            each, is_paused=decision.resolution == "manual_retry" and each.entry.target in paused
        )
        for each in resolver.in_transactions(entries, source.table.label, effect)
    ]
