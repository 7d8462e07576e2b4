"""What a sweep does at its start, and repeats while it lingers, since no other starts then."""

import time
from collections.abc import Callable

from orchestration.audit import Actor
from orchestration.audit.chain import seal
from orchestration.database import Database, Queries
from orchestration.database.migrate import MIGRATIONS
from orchestration.delivery.webhooks.backlog import BY_INDEX
from orchestration.delivery.webhooks.dead import settle
from orchestration.delivery.webhooks.model import RunningTally
from orchestration.delivery.webhooks.pausing import TargetPauses
from orchestration.delivery.webhooks.source import Source

SQL = Queries(__file__)
SWEEP = Queries(__file__, "sweep.sql")
_SECONDS_BETWEEN = 5
_MOST_SHARE_OF_THE_TIME = 0.01


class SweepReview:
    def __init__(
        self, database: Database, source: Source, actor: Actor, tally: RunningTally
    ) -> None:
        self.is_schema_upgraded = False
        self._database = database
        self._source = source
        self._actor = actor
        self._tally = tally
        self._pauses = TargetPauses(source, actor)
        self._sealed_tally = tally.so_far
        self._next_at = time.monotonic() + _SECONDS_BETWEEN

    def of_pauses(self, queue_due_rows: Callable[[], object]) -> None:
        """A pause is judged by the rows that wait behind it, so those are queued first."""
        with self._database.transaction(read_only=False, enable_nestloop="off") as tx:
            changed = self._pauses.drop_outdated(tx)
        queue_due_rows()
        with self._database.transaction(read_only=False, **BY_INDEX) as tx:
            self._pauses.review(tx, changed)

    def repeat_if_due(self, queue_due_rows: Callable[[], object]) -> None:
        if (started := time.monotonic()) < self._next_at:
            return
        with self._database.transaction(read_only=True) as tx:
            self.is_schema_upgraded = tx.value(SQL.migrations) != len(MIGRATIONS)
            is_any_paused = tx.value(SWEEP.is_any_paused)
        if not self.is_schema_upgraded:
            self._tally.add(settle(self._database, self._source, self._actor))
            if is_any_paused:
                self.of_pauses(queue_due_rows)
            self._seal_new_records()
        spent = time.monotonic() - started
        self._next_at = started + max(_SECONDS_BETWEEN, spent / _MOST_SHARE_OF_THE_TIME)

    def _seal_new_records(self) -> None:
        if self._sealed_tally != (so_far := self._tally.so_far):
            seal(self._database)
            self._sealed_tally = so_far
