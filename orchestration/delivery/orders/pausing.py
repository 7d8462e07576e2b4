"""Applies the rule of `pauses` to orders. Their path is the order service and the workflows."""

from contextlib import suppress
from dataclasses import replace

from orchestration.common.errors import UpkeepError
from orchestration.database import Queries
from orchestration.delivery.dead_letters.entries import open_entry_for
from orchestration.delivery.orders import steps
from orchestration.delivery.orders.backend import Backend
from orchestration.delivery.orders.dead import dead_letter
from orchestration.delivery.orders.service import Failure
from orchestration.delivery.pauses import Assessment, Attempt, Fault, Path, Pauses
from orchestration.delivery.pauses.paths import least_recently_tried, state_of

SQL = Queries(__file__)
PATH = Path("order", "orders")


class OrderPause:
    """The state of the path during one run."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._pauses = Pauses(backend.settings, backend.settings.orders.pausing, backend.actor)
        self._last: Assessment | None = None
        with backend.database.transaction(read_only=True) as tx:
            self._state, self._now = state_of(tx, PATH), tx.now()

    @property
    def is_paused(self) -> bool:
        return bool(self._state and self._state.is_paused)

    @property
    def reason_to_wait(self) -> str | None:
        state = self._state
        if not (state and state.is_waiting(self._now) and self._pauses.limits.enabled):
            return None
        if self._backend.actor.operator and not self._last:  # a run by hand is a probe
            return None
        return f"orders are paused until {state.next_probe_at:%Y-%m-%d %H:%M:%S %Z}: {state.cause}"

    @property
    def is_giving_up(self) -> bool:
        return bool(self._last and self._last.is_expired)

    def in_order(self, order_ids: list[str]) -> list[str]:
        if not (self._state and self.is_paused):
            return order_ids
        with self._backend.database.transaction(read_only=True) as tx:
            untried_first = least_recently_tried(tx, PATH, order_ids)
        # Where any order would fail alike, the same one is the probe, and no other is touched.
        return untried_first[::-1] if self._state.blame == "path" else untried_first

    def note(self, order_id: str, fault: Fault | None) -> None:
        if not (fault or self._state):
            return
        attempt = Attempt(order_id, fault, is_probe=self.is_paused)
        with self._backend.database.transaction() as tx:
            # A probe right away would count and reset a second order.
            self._last = self._pauses.assess(tx, PATH, [attempt], confirm_at_once=True)
        self._state, self._now = self._last.state, self._last.now

    def give_up(self, order_id: str, listed: Failure | None) -> bool:
        """Make the order a dead letter, if it can be told without Temporal that it is waiting."""
        backend = replace(self._backend, workflows=None)
        with suppress(UpkeepError), backend.lease(order_id) as lease:
            match steps.next_step(backend, order_id, listed):
                case steps.Restart(failure) | steps.GiveUp(failure):
                    pass
                case steps.Resume(attempt):
                    failure = attempt.failure
                case _:
                    return False
            why = self._pauses.why_given_up("order", self._state.cause if self._state else "")
            failure = failure.model_copy(
                update={"failure_status": "target_down", "failure_reason": why}
            )
            with lease.transaction() as tx:
                dead_letter(
                    tx, backend.settings, backend.actor, failure, service_knows=True, error=why
                )
                entry = open_entry_for(tx, "order", order_id)
                # The workflow may have started, so a manual retry must use the same workflow id.
                tx.run(SQL.attach_attempt, order_id=order_id, entry=entry and entry.id)
            return True
        return False

    def finish(self) -> None:
        """Call it when a run has been through every order."""
        if not self.is_paused or (self._last and not self.is_giving_up):
            return
        end = self._pauses.end_as_given_up if self._last else self._pauses.end_as_unneeded
        with self._backend.database.transaction() as tx:
            end(tx, PATH)
