"""What `up` and `dev` do while they run: they alert on what would keep Dagster from alerting."""

import logging
import threading
import time
from contextlib import closing
from datetime import timedelta

from orchestration.audit import Actor
from orchestration.common.redaction import describe
from orchestration.core.upkeep import Upkeep
from orchestration.delivery.messages.direct import alert_directly, announce_recovery
from orchestration.health.stalls import Stall
from orchestration.local.children import Children, PartEndedError
from orchestration.outbox import Alert
from orchestration.settings import Settings, load_settings

_ACTOR = Actor("up")
_LONGEST_QUERY = timedelta(seconds=20)
_WHEN_OVER = {
    "stopped": "it is running again",
    "daemon": "Dagster's daemon is at work",
    "code_location": "the definitions load",
    "ticks": "sensors and schedules tick",
    "launches": "runs start",
    "due_work": "due work is taken",
}
log = logging.getLogger("upkeep")


def watch(children: Children, stop: threading.Event) -> None:
    """Until `stop` is set, or a child ends."""
    settings = load_settings()
    # In a thread, a database or a channel that hangs cannot delay a stop.
    threading.Thread(target=_keep_looking, args=[settings, stop], daemon=True).start()
    try:
        while not stop.wait(1):
            children.require_alive()
    except PartEndedError as error:
        stop.set()
        alert_directly(settings, _ACTOR, "stopped", Alert("UPKEEP HAS STOPPED", {"Cause": error}))
        raise


def _keep_looking(settings: Settings, stop: threading.Event) -> None:
    with closing(Upkeep(settings.with_statement_timeout(_LONGEST_QUERY), actor=_ACTOR)) as upkeep:
        watcher = Watcher(upkeep)
        while not stop.wait(settings.dagster.patience.total_seconds() / 12):
            try:
                watcher.look(time.monotonic())
            except Exception as error:  # the next look may work, and nothing else would alert
                log.warning("Upkeep could not look at its own health: %s", describe(error))


class Watcher:
    def __init__(self, upkeep: Upkeep) -> None:
        self._upkeep = upkeep
        self._patience = upkeep.settings.dagster.patience.total_seconds()
        self._first_seen: dict[str, float] = {}  # by kind of stall
        # After a start or an outage, Dagster's history shows old troubles for a while.
        self._quiet_until = time.monotonic() + self._patience

    def look(self, now: float) -> None:
        if self._upkeep.jobs.alerts.report_outage():
            self._quiet_until = now + self._patience
            return
        stalls = {stall.kind: stall for stall in self._upkeep.health.stalls()}
        self._first_seen = {kind: self._first_seen.get(kind, now) for kind in stalls}
        if now < self._quiet_until:
            return
        for kind, stall in stalls.items():
            if now - self._first_seen[kind] >= self._patience / 8:
                self._alert(stall)
        if not stalls:
            for trouble, well in _WHEN_OVER.items():
                alert = Alert("UPKEEP RECOVERED", {"Now": well})
                announce_recovery(self._upkeep.settings, _ACTOR, trouble, alert)

    def _alert(self, stall: Stall) -> None:
        alert = Alert("UPKEEP IS STALLED", {"What": stall.title, "Cause": stall.cause})
        alert_directly(self._upkeep.settings, _ACTOR, stall.kind, alert)
