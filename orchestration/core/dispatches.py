"""Sending webhook dispatches again, and looking at those that are failing."""

from collections.abc import Callable, Sequence
from functools import partial

from orchestration.common.camel_case import CamelModel
from orchestration.common.errors import UsageError
from orchestration.core.session import Operations
from orchestration.database.giving_way import patiently
from orchestration.database.problems import refuse_on_errors
from orchestration.delivery.webhooks import backlog, failing
from orchestration.delivery.webhooks.attempts import LoggedAttempt, logged_attempts
from orchestration.delivery.webhooks.bursts import alert_on_burst, unreported_burst
from orchestration.delivery.webhooks.dead import settle
from orchestration.delivery.webhooks.failing import DispatchView
from orchestration.delivery.webhooks.fitting import checked_source
from orchestration.delivery.webhooks.model import Tally
from orchestration.delivery.webhooks.source import JOB, Source
from orchestration.delivery.webhooks.sweep import sweep
from orchestration.delivery.webhooks.targets import require_known
from orchestration.health.known_tables import lost_tables


class Retried(CamelModel):
    made_due: list[str]
    already_due: list[str]
    paused_targets: list[str]  # their rows are due, but go on waiting


class Dispatches(Operations):
    def find(
        self, target: str | None = None, limit: int = 50, offset: int = 0
    ) -> tuple[list[DispatchView], int]:
        """A page of the unresolved rows without a dead letter, oldest first, and their number."""
        with self._session.reading() as tx:
            source = Source.find(tx, self._session.settings)
            if target is not None:
                require_known(tx, source, target)
            return failing.list_failing(tx, source, target, limit, offset)

    def get(self, dispatch_id: str) -> DispatchView:
        with self._session.reading() as tx:
            return failing.find_dispatch(tx, Source.find(tx, self._session.settings), dispatch_id)

    def attempts(self, dispatch_id: str) -> list[LoggedAttempt]:
        with self._session.reading() as tx:
            return logged_attempts(tx, dispatch_id, with_answers=not self._session.actor.login)

    def retry(self, ids: Sequence[str] = (), *, target: str | None = None) -> Retried:
        """Make rows due now. If one of `ids` is resolved or dead, none is changed."""
        if bool(ids) == (target is not None):
            raise UsageError("name dispatches by id, or else by target")
        with self._session.changing() as database, database.transaction() as tx:
            source = Source.find(tx, self._session.settings)
            named = [failing.find_dispatch(tx, source, key) for key in ids]
            for each in named:
                failing.require_retryable(each)
            keys, targets = [each.id for each in named], {each.target for each in named}
            if target is not None:
                require_known(tx, source, target)
                keys, targets = failing.scheduled_ids(tx, source, target), {target}
            made_due = failing.make_due(tx, source, self._session.actor, keys)
            return Retried(
                made_due=made_due,
                already_due=sorted({each.id for each in named} - set(made_due)),
                paused_targets=sorted(targets & {p.target for p in backlog.paused_targets(tx)}),
            )

    def sweep(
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

    def preview_sweep(self, most_ids: int = 1000) -> backlog.SweepPreview:
        with self._session.reading() as tx:
            return backlog.preview(tx, checked_source(tx, self._session.settings), most_ids)

    def sweeps_wanted(self) -> tuple[int, list[str]]:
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
        with self._session.changing() as database, database.transaction() as tx:
            return alert_on_burst(tx, Source.find(tx, self._session.settings))
