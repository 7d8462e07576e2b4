"""Restarting failed orders."""

from orchestration.core.operations import Operations
from orchestration.delivery.orders import reprocessing
from orchestration.delivery.orders.actions import OrderResult
from orchestration.delivery.orders.backend import open_backend


class Reprocessing(Operations):
    def run(self, *, limit: int | None = None, dry_run: bool = False) -> list[OrderResult]:
        session = self._session
        with open_backend(session.database, session.settings, session.actor) as backend:
            if dry_run:
                session.require_migrated()
                return reprocessing.reprocess(backend, limit=limit, dry_run=True)
            with session.changing():
                return reprocessing.reprocess(backend, limit=limit)

    def has_work(self, seconds: float) -> bool:
        session = self._session
        return reprocessing.has_work(session.database, session.settings, session.actor, seconds)
