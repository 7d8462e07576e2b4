"""Looking at the targets of dispatches, and pausing, resuming and probing them."""

from collections.abc import Callable
from functools import partial

from orchestration.audit import Actor
from orchestration.core.operations import Operations, needs
from orchestration.core.shared.free_text import WITHHELD, may_read_free_text
from orchestration.database import Transaction
from orchestration.delivery.webhooks import targets
from orchestration.delivery.webhooks.source import Source
from orchestration.delivery.webhooks.targets import Target


class Targets(Operations):
    """A target is a value of the rows' `target_workflow`."""

    @needs("viewer")
    def all(self) -> list[Target]:
        """Paused targets come first, and then those with the longest backlog."""
        with self._session.reading() as tx:
            found = targets.all_targets(tx, Source.find(tx, self._session.settings))
        return [self._without_others_reasons(target) for target in found]

    @needs("viewer")
    def get(self, name: str) -> Target:
        with self._session.reading() as tx:
            target = targets.find_target(tx, Source.find(tx, self._session.settings), name)
        hidden = self._without_others_reasons(target)
        may_read = hidden != target and may_read_free_text(self._session, "targets.get")
        return target if may_read else hidden

    @needs("operator")
    def pause(self, name: str, reason: str) -> Target:
        """Send nothing to the target until it is resumed. Its rows wait, and are never given up."""
        return self._change(name, partial(targets.pause, reason=reason))

    @needs("operator")
    def resume(self, name: str) -> Target:
        """End the target's pause, whether a person or failed requests caused it."""
        return self._change(name, targets.resume)

    @needs("operator")
    def probe(self, name: str) -> Target:
        """Make the next probe due now. A sweep sends it, and resumes the target if it succeeds."""
        return self._change(name, targets.request_probe)

    def _change(self, name: str, change: Callable[[Transaction, Actor, str], None]) -> Target:
        session = self._session
        with session.writing() as tx:
            targets.require_known(tx, source := Source.find(tx, session.settings), name)
            change(tx, session.actor, name)
            return self._without_others_reasons(targets.all_targets(tx, source, name)[0])

    def _without_others_reasons(self, target: Target) -> Target:
        if not (login := self._session.actor.login):
            return target
        pauses = [
            pause
            if pause.paused_by in (None, login.name)
            else pause.model_copy(update={"cause": WITHHELD})
            for pause in target.pauses
        ]
        return target.model_copy(update={"pauses": pauses})
