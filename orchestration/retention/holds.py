"""Legal holds, and what keeps a rule away from a held row."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import psycopg

from orchestration.audit import Actor, record
from orchestration.database import Database, Queries, Row, Transaction
from orchestration.database.isolation import RowRefusedError
from orchestration.database.queries import compose
from orchestration.errors import NotFoundError, UsageError
from orchestration.retention.rules import ruled_tables
from orchestration.retention.steps import Step
from orchestration.settings import Settings
from orchestration.settings.values import suggestion

SQL = Queries(__file__)
# Batches share this lock and a new hold takes it alone, so none slips past a batch under way.
LOCK = "holds"


class HeldRowError(RowRefusedError):
    def __init__(self) -> None:
        super().__init__("the change would reach a row that is on hold")


class Holds:
    """The holds in force, as one transaction sees them."""

    def __init__(self, tx: Transaction, settings: Settings) -> None:
        self._tx = tx
        held = tx.rows(SQL.held_keys)
        tables = ruled_tables(settings) if held else {}
        self._held = [(tables[label], keys) for label, keys in held if label in tables]

    def blocking(self, steps: Sequence[Step]) -> set[str]:
        """The keys of the ruled rows that are held, or that have a held related row."""
        query = "SELECT {}::text FROM {} WHERE {} = ANY (%(keys)s)"
        return {
            key
            for table, keys in self._held
            for step in steps
            if step.table.label == table.label
            for key in self._tx.column(
                compose(query, step.table.read(step.link), table.sql, table.key), keys=keys
            )
            if key is not None
        }

    @contextmanager
    def untouched(self) -> Iterator[None]:
        """Refuse a change that reaches a held row by any other way, such as a trigger."""
        before = self._versions()
        yield
        if self._versions() != before:
            raise HeldRowError

    def _versions(self) -> list[set[tuple[str, ...]]]:
        query = "SELECT {0}::text, xmin::text FROM {1} WHERE {0} = ANY (%(keys)s)"
        return [
            set(self._tx.tuples(compose(query, table.key, table.sql), keys=keys))
            for table, keys in self._held
        ]


def place_hold(
    database: Database,
    settings: Settings,
    actor: Actor,
    table_name: str,
    key: str,
    reason: str,
    ends_at: datetime | None = None,
) -> Row:
    tables = ruled_tables(settings)
    if table_name not in tables:
        raise UsageError(f"no rule changes a table {table_name}; {suggestion(table_name, tables)}")
    if not reason.strip():
        raise UsageError("a hold needs a reason")
    table = tables[table_name]
    with database.transaction(lock_timeout="0") as tx:
        if ends_at and ends_at <= tx.now():
            raise UsageError("the hold's end has already passed")
        tx.lock(LOCK)
        find = compose("SELECT {0}::text FROM {1} WHERE {0} = %(key)s", table.key, table.sql)
        try:
            exact_key = tx.value(find, key=key)
        except psycopg.DataError:
            exact_key = None
        if exact_key is None:
            raise NotFoundError(f"{table.label} has no row with the key {key}")
        hold = tx.row(
            SQL.place_hold,
            table=table.label,
            key=exact_key,
            reason=reason,
            by=actor.operator,
            ends_at=ends_at,
        )
        _record(tx, actor, "hold_placed", hold)
    return hold


def release_hold(database: Database, actor: Actor, hold_id: str) -> Row:
    with database.transaction() as tx:
        hold = tx.row(SQL.release_hold, id=hold_id.lower(), by=actor.operator)
        if hold is None:
            raise NotFoundError(f"there is no unreleased hold {hold_id}; see `upkeep hold list`")
        _record(tx, actor, "hold_released", hold)
    return hold


def list_holds(tx: Transaction, *, ended_too: bool = False) -> list[Row]:
    return tx.rows(SQL.list_holds, all=ended_too)


def _record(tx: Transaction, actor: Actor, action: str, hold: Row) -> None:
    # The reason stays out: it may name a person, and audit records cannot be erased.
    details = {"hold": hold.id, "ends_at": hold.ends_at}
    record(tx, actor, action, table=hold.table_name, keys=[hold.row_key], details=details)
