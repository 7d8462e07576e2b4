"""Stores what attempts have shown about a path, and announces each pause and its end."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from orchestration.audit import Actor
from orchestration.database import Queries, Transaction
from orchestration.delivery.pauses.announcements import pause_alert, put_on_record, recovery_alert
from orchestration.delivery.pauses.assessment import Assessment, Attempt
from orchestration.delivery.pauses.paths import Path, PathState, state_of
from orchestration.outbox import Alert, queue_alerts
from orchestration.settings import Settings
from orchestration.settings.delivery import PausingSettings

SQL = Queries(__file__)


@dataclass(frozen=True)
class Pauses:
    settings: Settings
    limits: PausingSettings
    actor: Actor

    def assess(
        self,
        tx: Transaction,
        path: Path,
        attempts: Sequence[Attempt],
        *,
        more_to_come: bool = False,
        confirm_at_once: bool = False,
    ) -> Assessment:
        """Say what each attempt means for its item, which is for the caller to carry out."""
        now = tx.now()
        faults = {each.item_id: each.fault for each in attempts if each.fault}
        found = Assessment(self.limits, now, PathState(now))
        if not self.limits.enabled:
            found.effects = {each.item_id: "counted" if each.fault else "done" for each in attempts}
            return found
        stored = state_of(tx, path, lock=True)
        # Failures that lie far apart make no run.
        if stored and (stored.is_paused or now - stored.failing_since < self.limits.give_up_after):
            found.state = stored
        if faults:
            found.earlier_causes = dict(tx.tuples(SQL.causes, **vars(path), item_ids=list(faults)))
        found.take(attempts, more_to_come=more_to_come)
        if confirm_at_once and found.state.is_paused and not found.state.is_confirmed:
            found.confirm(max(fault.wait for fault in faults.values()))

        if found.state.failures or found.state.counted:
            tx.run(SQL.store, **vars(path), **vars(found.state))
        elif stored:
            tx.run(SQL.forget, **vars(path))
        causes = {key: f.cause for key, f in faults.items() if found.effects[key] == "uncounted"}
        if causes:
            tx.run(SQL.note_uncounted, **vars(path), causes=json.dumps(causes))
        self._announce(tx, path, found)
        return found

    def end(self, tx: Transaction, path: Path, why: str, *, alert: bool = True) -> None:
        """End a pause although no probe has gone through."""
        if forget(tx, path):
            put_on_record(tx, self.actor, path, "resumed", why)
            if alert:
                self._alert(tx, recovery_alert(path, f"The pause is over: {why}."))

    def _announce(self, tx: Transaction, path: Path, found: Assessment) -> None:
        if found.has_resumed:
            put_on_record(tx, self.actor, path, "resumed", "a probe went through")
            self._alert(tx, recovery_alert(path, "Sending goes on."))
        if found.has_confirmed and found.state.is_paused:
            put_on_record(tx, self.actor, path, "paused", found.state.cause)
            self._alert(tx, pause_alert(path, found.state.cause, self.limits))

    def _alert(self, tx: Transaction, alert: Alert) -> None:
        queue_alerts(tx, self.settings, self.actor, [alert])


def forget(tx: Transaction, path: Path) -> bool:
    """Give the path and its items a fresh start. True if that ends a confirmed pause."""
    tx.run(SQL.forget_uncounted, **vars(path))
    return bool(tx.value(SQL.forget, **vars(path)))
