"""Finds the few rows that make a batch fail, and changes the rest."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

import psycopg

from orchestration.common.errors import UpkeepError
from orchestration.database.connection import Transaction
from orchestration.database.giving_way import GaveWayError
from orchestration.database.queries import Queries

SQL = Queries(__file__)
Item = TypeVar("Item")

# Trouble with the connection or the server, which a smaller batch would not fix.
_NOT_A_ROWS_FAULT = ("08", "25", "53", "57", "58")


class RowRefusedError(UpkeepError):
    """A change went through, but did not have the effect that it must have."""


def isolate_refusals(
    tx: Transaction,
    items: Sequence[Item],
    change: Callable[[Sequence[Item]], object],
    *,
    gives_way: bool = False,
) -> list[tuple[Item, Exception]]:
    """Apply `change` to all items that accept it. Return the others, each with its error.

    With `gives_way`, a table that is being altered raises GaveWayError, and counts against no item.
    """
    # A deferred constraint would fail the commit, outside of any savepoint.
    tx.run("SET CONSTRAINTS ALL IMMEDIATE")
    refused: list[tuple[Item, Exception]] = []
    parts = [items] if items else []
    while parts:
        part = parts.pop()
        try:
            with tx.savepoint():
                change(part)
        except (psycopg.DatabaseError, RowRefusedError) as error:
            if isinstance(error, psycopg.Error) and (
                error.sqlstate is None or error.sqlstate.startswith(_NOT_A_ROWS_FAULT)
            ):
                raise
            if gives_way:
                _give_way_if_table_is_locked(tx, error)
            if len(part) == 1:
                refused.append((part[0], error))
            else:
                half = len(part) // 2
                parts += [part[half:], part[:half]]
    return refused


def _give_way_if_table_is_locked(tx: Transaction, error: Exception) -> None:
    """Call it outside the failed savepoint. A lock on a row is named with the row's place."""
    is_of_table = (
        isinstance(error, psycopg.Error)
        and is_lock_conflict(error)
        and not re.search(r"\(\d+,\d+\)", error.diag.context or "")
    )
    if is_of_table and tx.value(SQL.is_schema_changing):
        raise GaveWayError


def is_lock_conflict(error: Exception) -> bool:
    return isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected)
