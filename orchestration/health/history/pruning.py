"""Bounds Upkeep's own tables. Open dead letters, holds, erasures and counters always stay."""

from contextlib import suppress

from orchestration.audit import Actor
from orchestration.audit.chain import prune_chain
from orchestration.audit.events import newest_number
from orchestration.common.errors import MissingTableError, NotApplicableError
from orchestration.database import Database, Queries
from orchestration.database.problems import has_error
from orchestration.database.queries import identifier
from orchestration.delivery.webhooks.fitting import source_problems
from orchestration.delivery.webhooks.source import STATES, Source
from orchestration.settings import Settings

SQL = Queries(__file__)
_BATCH = 20_000

_OLD = {
    "dispatch_attempts": SQL.old_by_time,
    "dispatch_crashes": SQL.old_by_time,
    "idempotency_keys": SQL.old_by_time,
    "outbox": SQL.old_messages,
    "events": SQL.old_events,
    "dead_letters": SQL.old_dead_letters,
    "leases": SQL.old_leases,
    "throttled_targets": SQL.old_leases,
    "uncounted_failures": SQL.old_by_time,
    "failing_paths": SQL.old_failures,
    "target_totals": SQL.old_totals,
    "order_attempts": SQL.old_order_attempts,
    "orders": SQL.old_orders,
}


def prune_tables(database: Database, settings: Settings, actor: Actor) -> dict[str, int]:
    newest_number(database)  # with no reader, events would stay unnumbered for ever
    pruned = dict.fromkeys(_OLD, 0)
    for table, old in _OLD.items():
        query = SQL.prune.format(table=identifier("upkeep", table), old=old)
        while True:
            with database.transaction() as tx:
                count = tx.run(query, limit=_BATCH, **vars(settings.history))
            pruned[table] += count
            if count < _BATCH:
                break
    pruned["dispatch_states"] = _prune_dispatch_states(database, settings)
    return pruned | {"audit_records": prune_chain(database, actor, settings.history.audit)}


def _prune_dispatch_states(database: Database, settings: Settings) -> int:
    """The states of rows that have gone. A table that does not fit may only be hiding rows."""
    with suppress(NotApplicableError, MissingTableError), database.transaction() as tx:
        source = Source.find(tx, settings)
        if source.filter and not has_error(source_problems(tx, source)):
            return tx.run(source.query(STATES.prune))
    return 0
