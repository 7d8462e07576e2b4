"""Stores what came of requests: in the rows, the attempt log and the audit trail."""

import random
from collections.abc import Sequence
from datetime import timedelta

from orchestration.audit import Actor, record
from orchestration.audit.actions import Action
from orchestration.common import backoff
from orchestration.common.redaction import describe
from orchestration.database import Queries, Transaction, catalog
from orchestration.database.isolation import is_lock_conflict, isolate_refusals
from orchestration.delivery.dead_letters.entries import NewDeadLetter
from orchestration.delivery.pauses import Effect, Fault
from orchestration.delivery.webhooks.attempts import log_attempts
from orchestration.delivery.webhooks.dead import dead_letter, left_filter, new_entry
from orchestration.delivery.webhooks.model import SendResult, Tally
from orchestration.delivery.webhooks.pausing import TargetPauses, Underway
from orchestration.delivery.webhooks.rows import LockedRow, RowWriter, lock_rows
from orchestration.delivery.webhooks.source import Source
from orchestration.settings.delivery import BackoffSettings

SQL = Queries(__file__)
SWEEP = Queries(__file__, "sweep.sql")
_STAY_QUEUED = ("path_failed", "probe_failed")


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
        self._resolved_by = tx.encoding.fit(self._settings.resolved_by)
        self._pauses = TargetPauses(source, actor)
        message = catalog.columns(tx, source.table).get(
            source.table.column_name("error_message") or ""
        )
        self._message_room = message.max_length if message else None
        self._writer = RowWriter(source)

    def store(
        self, tx: Transaction, results: Sequence[SendResult], underway: Underway
    ) -> tuple[Tally, list[SendResult]]:
        """Return the counts, and the results that must wait: for a lock, or for further results."""
        if not results:
            return Tally(), []
        by_id = {result.dispatch.row.id: result for result in results}
        current, locked = lock_rows(tx, self._source, by_id, wait=False)
        outcomes, sent = dict[str, Action](), []
        for key, result in by_id.items():
            row = current.get(key)
            if row and row.is_open and row.attempts == result.dispatch.row.attempts:
                if result.unusable:
                    outcomes[key] = "unusable"
                else:
                    sent.append(result)
            elif key not in locked:
                outcomes[key] = "late"
        effects, assessments = self._pauses.assess(tx, sent, underway)
        outcomes |= {k: how for k, e in effects.items() if (how := _outcome(by_id[k], e))}

        entries, left = self._update_rows(tx, by_id, outcomes)
        for key, outcome in outcomes.items():
            if (fault := by_id[key].fault) and outcome != "late" and key not in entries:
                entry = self._entry_for(by_id[key], fault, effects.get(key), current[key])
                if not entry and key in left:  # no sweep would see the row again
                    entry = left_filter(by_id[key].dispatch.row, fault.cause)
                entries |= {key: entry} if entry else {}
        self._update_queue(tx, outcomes)
        tally = self._log(tx, [by_id[key] for key in outcomes], outcomes)
        tally += dead_letter(tx, self._source, self._actor, list(entries.values()), left)
        tally += self._pauses.follow_up(tx, assessments, underway)
        return tally, [result for key, result in by_id.items() if key not in outcomes]

    def log_as_late(self, tx: Transaction, results: Sequence[SendResult]) -> None:
        """Keep a trace of requests whose rows this sweep may no longer write."""
        self._log(tx, results, {result.dispatch.row.id: "late" for result in results})

    def _update_rows(
        self, tx: Transaction, by_id: dict[str, SendResult], outcomes: dict[str, Action]
    ) -> tuple[dict[str, NewDeadLetter], set[str]]:
        """Return the rows that refuse their result, and the failed rows that left the filter.

        Rows that met a lock are taken out of `outcomes`.
        """
        to_write = [by_id[key] for key, how in outcomes.items() if how in ("delivered", "failed")]
        entries, left = {}, set[str]()
        refused = isolate_refusals(tx, to_write, lambda some: left.update(self._write(tx, some)))
        for result, error in refused:
            row = result.dispatch.row
            if is_lock_conflict(error):
                del outcomes[row.id]
            else:
                # Left due, the row would be sent again without end.
                reason = f"{outcomes[row.id]}, but the table refused the result: {describe(error)}"
                entries[row.id] = new_entry(row, "result_refused", reason)
        return entries, left

    def _write(self, tx: Transaction, results: Sequence[SendResult]) -> set[str]:
        """Return the rows that their failure has taken out of the filter."""
        rows = (result.dispatch.row for result in results if not result.fault)
        self._writer.delivered(tx, {row.id: row.attempts + 1 for row in rows}, self._resolved_by)
        failures = [self._failure(tx, each, each.fault) for each in results if each.fault]
        return self._writer.failed(tx, failures)

    def _failure(self, tx: Transaction, result: SendResult, fault: Fault) -> dict[str, object]:
        row = result.dispatch.row
        wait = wait_after(row.attempts + 1, fault.wait, self._settings.backoff)
        return {
            "upkeep_id": row.id,
            "upkeep_attempts": row.attempts + 1,
            "upkeep_error": tx.encoding.fit(fault.cause)[: self._message_room],
            "upkeep_status": result.status,
            "upkeep_wait": wait.total_seconds(),
        }

    def _entry_for(
        self, result: SendResult, fault: Fault, effect: Effect | None, current: LockedRow
    ) -> NewDeadLetter | None:
        row, limit = result.dispatch.row, current.max_attempts
        if result.unusable:
            return new_entry(row, "unusable_url", fault.cause)
        if effect == "given_up":
            return self._pauses.given_up(row, fault.cause)
        if effect == "counted" and (fault.is_final or row.attempts + 1 >= limit):
            cause = "gone" if fault.is_final else "exhausted"
            return new_entry(row, cause, fault.cause, attempts=row.attempts + 1, max_attempts=limit)
        return None

    def _update_queue(self, tx: Transaction, outcomes: dict[str, Action]) -> None:
        tx.run(SQL.dequeue, ids=[key for key, how in outcomes.items() if how not in _STAY_QUEUED])
        if tried := [key for key, how in outcomes.items() if how in _STAY_QUEUED]:
            tx.run(SWEEP.note_tried, ids=tried)

    def _log(
        self, tx: Transaction, results: Sequence[SendResult], outcomes: dict[str, Action]
    ) -> Tally:
        tally, keys = log_attempts(tx, self._actor, results, outcomes)
        table = self._source.table.label
        for outcome, ids in keys.items():
            record(tx, self._actor, outcome, table=table, keys=ids, settings=self._in_force)
        return tally


def _outcome(result: SendResult, effect: Effect) -> Action | None:
    match effect:
        case "done":
            return "delivered"
        case "counted":
            return "failed"
        case "undecided":
            return None
    return "probe_failed" if result.dispatch.is_probe else "path_failed"
