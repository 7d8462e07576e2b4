"""Finds the rows for which SQL from the settings fails, so that they do not stop all others."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypeVar

import psycopg

from orchestration.audit import Actor
from orchestration.common.errors import UpkeepError
from orchestration.common.redaction import describe
from orchestration.database import Database, Queries, Query, Transaction
from orchestration.database.isolation import isolate_refusals
from orchestration.database.problems import Problem
from orchestration.delivery.dead_letters.entries import NewDeadLetter
from orchestration.delivery.webhooks.dead import dead_letter
from orchestration.delivery.webhooks.model import RunningTally
from orchestration.delivery.webhooks.source import Source
from orchestration.settings.tables import Expression

SQL = Queries(__file__)
ROW_ERRORS = (psycopg.DataError, psycopg.errors.CardinalityViolation)
_BATCH = 500
_MOST = 100  # beyond this the SQL is at fault, and not its rows

Result = TypeVar("Result")


class UnreadableError(UpkeepError):
    """SQL from the settings fails for too many rows."""


class UnreadableRows:
    def __init__(
        self, database: Database, source: Source, actor: Actor, tally: RunningTally
    ) -> None:
        self._tally = tally
        self._database = database
        self._source = source
        self._actor = actor

    def despite(self, work: Callable[[], Result]) -> Result:
        """If such rows make `work` fail, they become dead letters, and it is repeated."""
        try:
            return work()
        except ROW_ERRORS:
            self._dead_letter()
        return work()

    def _dead_letter(self) -> None:
        with self._database.transaction() as tx:
            reasons = _reasons(tx, self._source, most_rows=None)
            if len(reasons) > _MOST:
                raise UnreadableError(str(_problem(reasons, "error")))
            details = {"event_type": "", "max_attempts": 3}
            entries = [
                NewDeadLetter(key, "", "unreadable", why, 0, details)
                for key, why in reasons.items()
            ]
            self._tally.add(dead_letter(tx, self._source, self._actor, entries))


def unreadable_problems(tx: Transaction, source: Source) -> list[Problem]:
    reasons = _reasons(tx, source, most_rows=_BATCH)
    return [_problem(reasons, "error" if len(reasons) > _MOST else "warning")] if reasons else []


def _problem(reasons: dict[str, str], severity: Literal["error", "warning"]) -> Problem:
    key, why = next(iter(reasons.items()))
    text = f"At least {len(reasons):,} of the rows cannot be read. For row {key}, {why}"
    return Problem(text, "correct it in [tables.dispatch_errors]", severity)


def _reasons(tx: Transaction, source: Source, most_rows: int | None) -> dict[str, str]:
    table, reasons = source.table, dict[str, str]()
    ids = tx.column(source.query(SQL.open_ids), limit=most_rows)
    for name in (name for name, given in table.sources.items() if isinstance(given, Expression)):
        query = source.query(SQL.try_reading, value=table.read(name))
        for start in range(0, len(ids), _BATCH):
            for key, error in isolate_refusals(
                tx, ids[start : start + _BATCH], partial(_try, tx, query)
            ):
                reasons[key] = f"the SQL for {name} fails: {_words(error)}"
            if len(reasons) > _MOST:
                return reasons
    return reasons


def _try(tx: Transaction, query: Query, ids: Sequence[str]) -> None:
    tx.run(query, ids=list(ids))


def _words(error: Exception) -> str:
    is_several = isinstance(error, psycopg.errors.CardinalityViolation)
    return "it gives more than one value" if is_several else describe(error)
