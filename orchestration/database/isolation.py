"""Finds the few rows that make a batch fail, and changes the rest."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import psycopg

from orchestration.database.connection import Transaction
from orchestration.errors import UpkeepError

Item = TypeVar("Item")

# Trouble with the connection or the server, which a smaller batch would not fix.
_NOT_A_ROWS_FAULT = ("08", "25", "53", "57", "58")


class RowRefusedError(UpkeepError):
    """A change went through, but did not have the effect that it must have."""


def isolate_refusals(
    tx: Transaction, items: Sequence[Item], change: Callable[[Sequence[Item]], object]
) -> list[tuple[Item, Exception]]:
    """Apply `change` to all items that accept it. Return the others, each with its error."""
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
            if len(part) == 1:
                refused.append((part[0], error))
            else:
                half = len(part) // 2
                parts += [part[half:], part[:half]]
    return refused


def is_lock_conflict(error: Exception) -> bool:
    return isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected)
