"""Stores what came of requests: the rows, the attempt log and the audit records."""

import json
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from orchestration import backoff
from orchestration.audit import Actor, record
from orchestration.database import Queries, Transaction, catalog
from orchestration.database.isolation import RowRefusedError, is_lock_conflict, isolate_refusals
from orchestration.dead_letters.entries import NewEntry
from orchestration.dispatch.dead import dead_letter, new_entry
from orchestration.dispatch.model import Result, Tally
from orchestration.dispatch.source import Source
from orchestration.redaction import describe
from orchestration.settings.delivery import BackoffSettings

SQL = Queries(__file__)
SWEEP = Queries(__file__, "sweep.sql")


@dataclass(frozen=True, slots=True)
class _LockedRow:
    id: str
    attempts: int
    max_attempts: int
    is_open: bool


def wait_after(attempts: int, asked: timedelta, settings: BackoffSettings) -> timedelta:
    if settings.kind == "linear":
        return max(asked, backoff.linear(settings.step, attempts))
    longest = backoff.exponential(settings.step, attempts, settings.cap)
    return max(asked, longest * random.uniform(0.5, 1))


class ResultStore:
    def __init__(self, tx: Transaction, source: Source, actor: Actor) -> None:
        self._source = source
        self._actor = actor
        self._settings = source.settings.dispatch
        self._in_force = self._settings.in_force
        message = catalog.columns(tx, source.table).get(
            source.table.column_name("error_message") or ""
        )
        self._message_room = message.max_length if message else None
        counted = "coalesce({attempt_count}, 1) + 1"
        self._store_success = source.update(
            SQL.touch,
            attempt_count=counted,
            last_attempt_at="now()",
            resolved_at="now()",
            resolved_by="%(by)s",
        )
        self._store_failure = source.update(
            SWEEP.store_failures,
            attempt_count=counted,
            last_attempt_at="now()",
            error_message="upkeep_error",
            http_status="upkeep_status",
            next_retry_at="now() + upkeep_wait * interval '1 second'",
        )

    def store(self, tx: Transaction, results: Sequence[Result]) -> tuple[Tally, list[Result]]:
        """Return the counts, and the results that must wait because their row is locked."""
        if not results:
            return Tally(), []
        current, locked = self._lock_rows(tx, results)
        outcomes = {
            key: _outcome(result, current.get(key))
            for result in results
            if (key := result.dispatch.row.id) not in locked
        }
        to_write = [
            r for r in results if outcomes.get(r.dispatch.row.id) in ("delivered", "failed")
        ]
        entries = {}
        for result, error in isolate_refusals(tx, to_write, lambda some: self._write(tx, some)):
            row = result.dispatch.row
            if is_lock_conflict(error):
                del outcomes[row.id]
            else:
                # Left due, the row would be sent again without end.
                reason = f"{outcomes[row.id]}, but the table refused the result: {describe(error)}"
                entries[row.id] = new_entry(row, "result_refused", reason)
        stored = [result for result in results if result.dispatch.row.id in outcomes]
        for result in stored:
            key = result.dispatch.row.id
            if outcomes[key] != "late" and (
                dead := _entry_for(result, outcomes[key], current[key])
            ):
                entries.setdefault(key, dead)
        tx.run(SQL.dequeue, ids=[key for key, how in outcomes.items() if how != "probe_failed"])
        tally = self._log(tx, stored, outcomes)
        tally += dead_letter(tx, self._source, self._actor, list(entries.values()))
        return tally, [result for result in results if result.dispatch.row.id not in outcomes]

    def log_as_late(self, tx: Transaction, results: Sequence[Result]) -> None:
        """Keep a trace of requests whose rows this sweep may no longer write."""
        self._log(tx, results, {result.dispatch.row.id: "late" for result in results})

    def _lock_rows(
        self, tx: Transaction, results: Sequence[Result]
    ) -> tuple[dict[str, _LockedRow], set[str]]:
        ids = [result.dispatch.row.id for result in results]
        rows = tx.fetch(_LockedRow, self._source.query(SWEEP.lock_rows), ids=ids)
        current = {row.id: row for row in rows}
        if missing := [key for key in ids if key not in current]:
            return current, set(tx.column(self._source.query(SWEEP.existing), ids=missing))
        return current, set()

    def _write(self, tx: Transaction, results: Sequence[Result]) -> None:
        written = 0
        if delivered := [result.dispatch.row.id for result in results if result.delivered]:
            written += tx.run(self._store_success, ids=delivered, by=self._settings.resolved_by)
        if failures := [self._failure(result) for result in results if not result.delivered]:
            ids = [failure["upkeep_id"] for failure in failures]
            written += tx.run(self._store_failure, ids=ids, failures=json.dumps(failures))
        if written != len(results):
            raise RowRefusedError("a trigger or a policy skipped the update")

    def _failure(self, result: Result) -> dict[str, object]:
        row = result.dispatch.row
        wait = wait_after(row.attempts + 1, result.retry_after, self._settings.backoff)
        return {
            "upkeep_id": row.id,
            "upkeep_error": str(result.error)[: self._message_room],
            "upkeep_status": result.status,
            "upkeep_wait": wait.total_seconds(),
        }

    def _log(self, tx: Transaction, results: Sequence[Result], outcomes: dict[str, str]) -> Tally:
        tally, attempts, keys = Tally(), [], defaultdict(list)
        for result in results:
            row = result.dispatch.row
            outcome = outcomes[row.id]
            tally[row.target, outcome] += 1
            keys[outcome].append(row.id)
            duration = round(result.seconds * 1000)
            attempts.append(
                (row.id, row.attempts + 1, outcome, result.status, duration, result.error)
            )
        tx.run(SWEEP.log_attempts, attempts=json.dumps(attempts), run_id=self._actor.run_id)
        table = self._source.table.label
        for outcome, ids in keys.items():
            record(tx, self._actor, outcome, table=table, keys=ids, settings=self._in_force)
        return tally


def _outcome(result: Result, current: _LockedRow | None) -> str:
    if not current or not current.is_open or current.attempts != result.dispatch.row.attempts:
        return "late"
    if result.delivered:
        return "delivered"
    if result.unusable:
        return "unusable"
    return "probe_failed" if result.dispatch.is_probe and result.status != 410 else "failed"


def _entry_for(result: Result, outcome: str, current: _LockedRow) -> NewEntry | None:
    row, error = result.dispatch.row, str(result.error)
    if outcome == "unusable":
        return new_entry(row, "unusable_url", error)
    attempts = row.attempts + 1
    if outcome == "failed" and (result.status == 410 or attempts >= current.max_attempts):
        cause = "gone" if result.status == 410 else "exhausted"
        return new_entry(row, cause, error, attempts=attempts, max_attempts=current.max_attempts)
    return None
