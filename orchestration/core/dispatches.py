"""Looking at the dispatches that are failing, and having them sent sooner."""

from collections.abc import Sequence

from orchestration.common.camel_case import CamelModel
from orchestration.common.errors import UsageError
from orchestration.core.arguments import Count, KeyText
from orchestration.core.operations import Operations, needs
from orchestration.core.shared.launching import launch, run_under_way
from orchestration.delivery.pauses.paths import paused_targets
from orchestration.delivery.webhooks import failing
from orchestration.delivery.webhooks.attempts import LoggedAttempt, logged_attempts
from orchestration.delivery.webhooks.backlog import live_sweeps
from orchestration.delivery.webhooks.failing import DispatchView
from orchestration.delivery.webhooks.source import JOB, Source
from orchestration.delivery.webhooks.targets import require_known


class Retried(CamelModel):
    made_due: list[str]
    already_due: list[str]
    paused_targets: list[str]  # their rows are due, but go on waiting


class Dispatches(Operations):
    @needs("viewer")
    def find(
        self, target: str | None = None, limit: Count = 50, offset: Count = 0
    ) -> tuple[list[DispatchView], int]:
        """A page of the unresolved rows without a dead letter, oldest first, and their number."""
        with self._session.reading() as tx:
            source = Source.find(tx, self._session.settings)
            if target is not None:
                require_known(tx, source, target)
            return failing.list_failing(tx, source, target, limit, offset)

    @needs("viewer")
    def get(self, dispatch_id: KeyText) -> DispatchView:
        with self._session.reading() as tx:
            return failing.find_dispatch(tx, Source.find(tx, self._session.settings), dispatch_id)

    @needs("viewer")
    def attempts(self, dispatch_id: KeyText) -> list[LoggedAttempt]:
        with self._session.reading() as tx:
            return logged_attempts(tx, dispatch_id, with_answers=not self._session.actor.login)

    @needs("operator")
    def retry(self, ids: Sequence[KeyText] = (), *, target: str | None = None) -> Retried:
        """Make rows due now. If one of `ids` is resolved or dead, none is changed."""
        if bool(ids) == (target is not None):
            raise UsageError("name dispatches by id, or else by target")
        with self._session.writing() as tx:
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
                paused_targets=sorted(targets & paused_targets(tx)),
            )

    @needs("operator")
    def launch_sweep(self) -> str:
        """The id of a new run of `retry_dispatches`, or of the one that is starting or at work."""
        settings, operator = self._session.settings, self._session.actor.operator or ""
        with self._session.database.transaction(lock_timeout="30s") as tx:
            tx.lock("launch-sweep")
            at_work = {sweep.run_id: sweep.taking_work for sweep in live_sweeps(tx)}
            ops = {"sweep_dispatches": {"config": {"operator": operator}}}
            return run_under_way(settings, JOB, at_work) or launch(settings, JOB, ops)
