"""Sweeps, and what their sensor and the alert on bursts ask."""

from collections.abc import Callable
from functools import partial

from orchestration.core.operations import Operations
from orchestration.database.giving_way import patiently
from orchestration.database.problems import refuse_on_errors
from orchestration.delivery.webhooks import backlog
from orchestration.delivery.webhooks.bursts import alert_on_burst, unreported_burst
from orchestration.delivery.webhooks.dead import settle
from orchestration.delivery.webhooks.fitting import checked_source
from orchestration.delivery.webhooks.model import Tally
from orchestration.delivery.webhooks.source import JOB, Source
from orchestration.delivery.webhooks.sweep import sweep
from orchestration.health.known_tables import lost_tables


class Sweeps(Operations):
    def run(
        self,
        *,
        limit: int | None = None,
        linger: bool = False,
        progress: Callable[[Tally], None] = lambda _: None,
    ) -> Tally:
        """Send what is due, and count the outcomes by target. `linger` is for the sensor's runs."""
        with self._session.reading() as tx:
            refuse_on_errors(lost_tables(tx, self._session.settings, JOB))
            source, actor = checked_source(tx, self._session.settings), self._session.actor
        with self._session.changing() as database:
            settled = patiently(partial(settle, database, source, actor))
            return settled + sweep(
                database, source, actor, limit=limit, linger=linger, progress=progress
            )

    def preview(self, most_ids: int = 1000) -> backlog.SweepPreview:
        with self._session.reading() as tx:
            return backlog.preview(tx, checked_source(tx, self._session.settings), most_ids)

    def wanted(self) -> tuple[int, list[str]]:
        """How many more sweeps should start, and the run ids of those that are alive."""
        settings = self._session.settings
        with self._session.reading() as tx:
            sweeps = backlog.live_sweeps(tx)
            at_work = sum(each.stays for each in sweeps)
            if at_work >= settings.dispatch.max_sweeps:
                return 0, []
            needed = backlog.sweeps_needed(tx, Source.find(tx, settings))
        return needed - at_work, [each.run_id for each in sweeps]

    def is_sweeping(self) -> bool:
        with self._session.reading() as tx:
            return backlog.is_sweeping(tx)

    def unreported_burst(self) -> int:
        with self._session.reading() as tx:
            return unreported_burst(tx, Source.find(tx, self._session.settings))

    def alert_on_burst(self) -> int:
        with self._session.writing() as tx:
            return alert_on_burst(tx, Source.find(tx, self._session.settings))

    def rows_held_back(self) -> dict[str, int]:
        """By target, the due rows that wait for a pause to end."""
        with self._session.reading() as tx:
            return backlog.rows_held_back(tx)
