"""The log of every request that was made, and each target's totals."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from orchestration.audit import Actor
from orchestration.audit.actions import Action
from orchestration.database import Queries, Transaction
from orchestration.delivery.webhooks.model import SendResult, Tally

SQL = Queries(__file__, "attempts.sql")
_REPEATED = "the connection was closed, so the request was repeated on a fresh one"


@dataclass(frozen=True)
class LoggedAttempt:
    attempt: int
    at: datetime
    outcome: str
    http_status: int | None
    duration_ms: int
    error: str | None
    run_id: str | None
    answer: str | None


@dataclass(frozen=True)
class TargetTotal:
    target: str
    outcome: str
    requests: int
    milliseconds: int


def target_totals(tx: Transaction) -> list[TargetTotal]:
    """The longest known come first."""
    return tx.fetch(TargetTotal, SQL.totals)


def logged_attempts(
    tx: Transaction, dispatch_id: str, *, with_answers: bool = True
) -> list[LoggedAttempt]:
    """A receiver's answer may quote personal data."""
    found = tx.fetch(LoggedAttempt, SQL.attempts_of, id=dispatch_id)
    return found if with_answers else [replace(each, answer=None) for each in found]


def log_attempts(
    tx: Transaction, actor: Actor, results: Sequence[SendResult], outcomes: Mapping[str, Action]
) -> tuple[Tally, dict[Action, list[str]]]:
    """Return the counts, and the rows' ids by outcome."""
    tally, keys = Tally(), defaultdict[Action, list[str]](list)
    lines: list[tuple[object, ...]] = []
    for result in results:
        row, receiver = result.dispatch.row, result.dispatch.receiver
        outcome, cause = outcomes[row.id], result.fault and result.fault.cause
        which = row.id, row.target, receiver, row.attempts + 1
        if result.was_repeated:
            lines.append((*which, "repeated", 0, None, _REPEATED))
            keys["repeated"].append(row.id)
        milliseconds = round(result.seconds * 1000)
        lines.append((*which, outcome, milliseconds, result.status, cause, result.answer))
        keys[outcome].append(row.id)
        tally[row.target, outcome] += 1
    if lines:
        tx.run(SQL.log, lines=json.dumps(lines), run_id=actor.run_id)
    return tally, keys
