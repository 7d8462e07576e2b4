"""Sending: webhook dispatches and their targets, orders, and Upkeep's own messages."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestration.core.session import Operations
from orchestration.dispatch import backlog
from orchestration.dispatch.bursts import alert_on_burst, unreported_burst
from orchestration.dispatch.dead import settle
from orchestration.dispatch.model import Tally
from orchestration.dispatch.source import Source
from orchestration.dispatch.sweep import sweep
from orchestration.notifications import delivery
from orchestration.orders import reprocessing
from orchestration.orders.backend import open_backend
from orchestration.orders.ledger import Ledger


@dataclass(frozen=True)
class SweepPreview:
    by_target: list[dict[str, object]]
    due: int
    to_dead_letter: int
    ids: list[str]


class Dispatches(Operations):
    def sweep(
        self, *, limit: int | None = None, progress: Callable[[Tally], None] = lambda _: None
    ) -> Tally:
        """Send what is due, and count the outcomes by target."""
        with self._session.reading() as tx:
            source, actor = Source.checked(tx, self._session.settings), self._session.actor
        with self._session.changing() as database:
            settled = settle(database, source, actor)
            return settled + sweep(database, source, actor, limit=limit, progress=progress)

    def preview_sweep(self, most_ids: int = 1000) -> SweepPreview:
        with self._session.reading() as tx:
            source = Source.checked(tx, self._session.settings)
            targets = backlog.preview(tx, source)
            return SweepPreview(
                [vars(each) for each in targets],
                due=sum(each.due for each in targets),
                to_dead_letter=sum(each.spent for each in targets),
                ids=backlog.due_ids(tx, source, most_ids),
            )

    def sweeps_wanted(self) -> tuple[int, list[str]]:
        """How many more sweeps should start, and the run ids of those that are alive."""
        settings = self._session.settings
        with self._session.reading() as tx:
            sweeps = backlog.live_sweeps(tx)
            at_work = sum(each.taking_work for each in sweeps)
            if at_work >= settings.dispatch.max_sweeps:
                return 0, []
            needed = backlog.sweeps_needed(tx, Source.find(tx, settings))
        return needed - at_work, [each.run_id for each in sweeps]

    def unreported_burst(self) -> int:
        with self._session.reading() as tx:
            return unreported_burst(tx, Source.find(tx, self._session.settings))

    def alert_on_burst(self) -> int:
        with self._session.changing() as database, database.transaction() as tx:
            return alert_on_burst(tx, Source.find(tx, self._session.settings))


class Targets(Operations):
    def paused(self) -> list[dict[str, object]]:
        with self._session.reading() as tx:
            return [vars(row) for row in backlog.paused_targets(tx)]


class Orders(Operations):
    @property
    def ledger(self) -> Ledger:
        return Ledger(self._session.database, self._session.settings, self._session.actor)

    def reprocess(
        self, *, limit: int | None = None, dry_run: bool = False
    ) -> list[reprocessing.OrderResult]:
        session = self._session
        with open_backend(session.database, session.settings, session.actor) as backend:
            if dry_run:
                session.require_migrated()
                return reprocessing.reprocess(backend, limit=limit, dry_run=True)
            with session.changing():
                return reprocessing.reprocess(backend, limit=limit)

    def has_work(self, seconds: float) -> bool:
        session = self._session
        with open_backend(session.database, session.settings, session.actor) as backend:
            return reprocessing.has_work(backend, seconds)


class Outbox(Operations):
    def deliver(self) -> delivery.DeliveryReport:
        with self._session.changing() as database:
            return delivery.deliver(database, self._session.settings, self._session.actor)

    def has_work(self) -> bool:
        with self._session.reading() as tx:
            return delivery.has_work(tx)
