"""Locks the application's rows and writes to them. What they lack goes to Upkeep's own table."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from orchestration.database import Query, Transaction
from orchestration.database.isolation import RowRefusedError
from orchestration.database.queries import compose, expression, identifier, join
from orchestration.delivery.webhooks.source import STATES, Source

RowChange = dict[str, object]  # the fields of the query `changes`


@dataclass(frozen=True, slots=True)
class LockedRow:
    id: str
    attempts: int
    max_attempts: int
    is_open: bool
    is_taken_out: bool  # Upkeep's own write took the row out of the filter, and still stands

    @property
    def is_unsettled(self) -> bool:
        return self.is_open or self.is_taken_out


@dataclass(frozen=True)
class Write:
    """The two statements of a write. A statement that would set nothing is None."""

    update: Query | None
    keep: Query | None


def lock_rows(
    tx: Transaction, source: Source, ids: Collection[str], *, wait: bool
) -> tuple[dict[str, LockedRow], set[str]]:
    """Return the rows as they are now, and the ids of those that somebody else has locked."""
    lock = source.query(STATES.lock, skip=compose("" if wait else "SKIP LOCKED"))
    locked = set(tx.column(lock, ids=list(ids)))
    rows = tx.fetch(LockedRow, source.query(STATES.current), ids=list(ids))
    return {row.id: row for row in rows if row.id in locked}, {row.id for row in rows} - locked


class RowWriter:
    """The rows must be locked. A write that one of them refuses raises an error."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._mapping = source.mapping

    @cached_property
    def delivery(self) -> Write:
        return self._write(
            _as_sql(self._mapping.on_delivered),
            attempt_count="upkeep_attempts",
            last_attempt_at="now()",
            resolved_at="now()",
            resolved_by="%(by)s",
        )

    @cached_property
    def failure(self) -> Write:
        return self._write(
            _as_sql(self._mapping.on_failed),
            attempt_count="upkeep_attempts",
            last_attempt_at="now()",
            error_message="upkeep_error",
            http_status="upkeep_status",
            next_retry_at="now() + upkeep_wait * interval '1 second'",
        )

    @cached_property
    def death(self) -> Write:
        return self._write(_as_sql(self._mapping.on_dead))

    def delivered(self, tx: Transaction, attempts: Mapping[str, int], by: str) -> None:
        changes: list[RowChange] = [
            {"upkeep_id": k, "upkeep_attempts": n} for k, n in attempts.items()
        ]
        self._resolve(tx, self.delivery, changes, by, self._mapping.on_delivered)

    def cancelled(self, tx: Transaction, ids: Sequence[str], by: str) -> None:
        write = self._write({}, resolved_at="now()", resolved_by="%(by)s")
        if self._source.filter and not self._source.table.column_name("resolved_by"):
            # In such a table the time alone would say that the row was delivered.
            write = Write(None, _keeping(resolved_at="now()"))
        self._resolve(tx, write, _only(ids), by, self._mapping.on_dead)

    def failed(self, tx: Transaction, changes: Sequence[RowChange]) -> set[str]:
        """Return the rows that this has taken out of the filter."""
        self._apply(tx, self.failure, changes)
        return self.outside(tx, _ids(changes))

    def dead(self, tx: Transaction, ids: Sequence[str]) -> None:
        self._apply(tx, self.death, _only(ids))

    def due_now(self, tx: Transaction, ids: Sequence[str]) -> None:
        self._apply(tx, self._write({}, next_retry_at="now()"), _only(ids))

    def reopen(
        self, tx: Transaction, rows: Sequence[LockedRow], column: str, counts: Mapping[str, int]
    ) -> None:
        """Make the rows due, with a new `attempt_count` or `max_attempts`."""
        self._put_back(tx, [row.id for row in rows if row.is_taken_out])
        changes: list[RowChange] = [
            {"upkeep_id": r.id, "upkeep_attempts": counts[r.id]} for r in rows
        ]
        self._apply(
            tx, self._write({}, next_retry_at="now()", **{column: "upkeep_attempts"}), changes
        )
        if self.outside(tx, _ids(changes)):
            raise RowRefusedError(
                "the row is outside tables.dispatch_errors.filter even without what on_dead wrote; "
                "change the row or the filter first"
            )

    def outside(self, tx: Transaction, ids: list[str]) -> set[str]:
        if not (self._source.filter and ids):
            return set()
        return set(tx.column(self._source.query(STATES.outside), ids=ids))

    def _put_back(self, tx: Transaction, ids: list[str]) -> None:
        if ids:
            row = identifier(self._source.table.name)
            earlier: dict[str, Query] = {
                name: STATES.before_dead.format(row=row, column=identifier(name))
                for name in self._source.read_by_filter(self._mapping.on_dead)
            }
            self._apply(tx, self._write(earlier), _only(ids))
            tx.run(STATES.note_put_back, ids=ids)

    def _resolve(
        self,
        tx: Transaction,
        write: Write,
        changes: list[RowChange],
        by: str,
        outcome: dict[str, str],
    ) -> None:
        """A row that the outcome has taken out starts afresh: if it returns, it is sent anew."""
        self._apply(tx, Write(write.update, None), changes, by=by)
        if self._source.read_by_filter(outcome) and (left := self.outside(tx, _ids(changes))):
            tx.run(STATES.forget, ids=list(left))
            if own := self._source.table.column_name("resolved_at"):
                note = self._source.query(STATES.note_left, resolved_at=identifier(own))
                tx.run(note, ids=list(left))
            changes = [each for each in changes if each["upkeep_id"] not in left]
        self._apply(tx, Write(None, write.keep), changes)

    def _apply(
        self, tx: Transaction, write: Write, changes: Sequence[RowChange], **more: str
    ) -> None:
        if not changes or not (write.update or write.keep):
            return
        given = {"ids": _ids(changes), "changes": json.dumps(changes), **more}
        if write.update and tx.run(write.update, **given) != len(changes):
            raise RowRefusedError("a trigger or a policy skipped the update")
        if write.keep:
            tx.run(write.keep, changes=given["changes"])

    def _write(self, outcome: dict[str, Query], **values: str) -> Write:
        """`outcome` is by real column, and `values` by reference name."""
        source, table = self._source, self._source.table
        own = {
            n: compose(sql)
            for n, sql in values.items()
            if table.column_name(n) or not source.filter
        }
        kept = {name: sql for name, sql in values.items() if name in source.kept_by_upkeep}
        update = None
        if assignments := table.writable(**own) | outcome:
            set_clause = table.set_clause(assignments)
            update = source.query(STATES.update, assignments=set_clause, changes=STATES.changes)
        return Write(update, _keeping(**kept) if kept else None)


def _keeping(**values: str) -> Query:
    return STATES.keep.format(
        columns=join(", ", map(identifier, values)),
        values=join(", ", map(compose, values.values())),
        excluded=join(", ", (identifier("excluded", name) for name in values)),
        changes=STATES.changes,
    )


def _as_sql(outcome: Mapping[str, str]) -> dict[str, Query]:
    return {name: expression(sql) for name, sql in outcome.items()}


def _only(ids: Sequence[str]) -> list[RowChange]:
    return [{"upkeep_id": key} for key in ids]


def _ids(changes: Sequence[RowChange]) -> list[str]:
    return [str(each["upkeep_id"]) for each in changes]
