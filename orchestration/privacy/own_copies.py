"""Upkeep's own copies of personal data: messages, events, notes and stored answers."""

from collections.abc import Callable, Collection
from itertools import chain

from orchestration.audit import Actor
from orchestration.audit.masking import spellings
from orchestration.data_map.walk import Rows
from orchestration.database import Queries, Query, Table, Transaction
from orchestration.database.queries import compose, identifier
from orchestration.delivery.dead_letters.resolution import close_recovered
from orchestration.settings import Settings

SQL = Queries(__file__)

_OUTBOX, _EVENTS = Table.named("upkeep", "outbox", "id"), Table.named("upkeep", "events", "id")
_BLANKED = [
    (_OUTBOX, SQL.erase_messages),
    (_EVENTS, SQL.erase_events),
    (Table.named("upkeep", "dead_letter_history", "id"), SQL.erase_notes),
    (Table.named("upkeep", "idempotency_keys", "key"), SQL.erase_stored_answers),
    (Table.named("upkeep", "dispatch_attempts", "dispatch_id"), SQL.erase_kept_answers),
]
COPIES = {table.label: table for table, _ in _BLANKED}
HOLDS = Table.named("upkeep", "holds", "id")
# Only their authors may change the text in these.
RECORDS = [
    Table.named("upkeep", "orders", "order_id"),
    HOLDS,
    Table.named("upkeep", "dead_letters", "id"),
]


def searched_rows(table: Table) -> Query:
    """A recipient's webhook must name the person, and loses its values once it is confirmed."""
    return SQL.not_to_a_recipient if table.label == _OUTBOX.label else compose("true")


def copies_about(tx: Transaction, settings: Settings, rows: Rows) -> Rows:
    named = {label: spellings(settings, keys) for label, keys in rows.items()}
    labels, keys = [label for label in named for _ in named[label]], [*chain(*named.values())]
    return {
        table.label: {
            *tx.column(SQL.copies_about.format(table=table.sql), labels=labels, keys=keys)
        }
        for table in (_OUTBOX, _EVENTS)
    }


def copies_of_held_rows(
    tx: Transaction, label: str, ids: Collection[str], held_in: Callable[[str], set[str]]
) -> set[str]:
    if label not in (_OUTBOX.label, _EVENTS.label):
        return set()
    rows = tx.tuples(SQL.subjects_of_copies.format(table=COPIES[label].sql), ids=list(ids))
    return {copy for copy, table, key in rows if table and key in held_in(table)}


def blank_copies(tx: Transaction, actor: Actor, copies: Rows) -> int:
    blanked = {
        table.label: tx.column(query, ids=list(copies[table.label]))
        for table, query in _BLANKED
        if copies.get(table.label)
    }
    close_recovered(tx, actor, "outbox", _OUTBOX.label, blanked.get(_OUTBOX.label, []))
    return sum(map(len, blanked.values()))


def blank_ended_holds(tx: Transaction, column: str, ids: Collection[str]) -> set[str]:
    """A hold needs its key and its reason only while it is in force."""
    query = SQL.erase_in_holds.format(column=identifier(column))
    return set(tx.column(query, ids=list(ids)))
