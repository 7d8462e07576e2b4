"""Alerts that cannot go through the outbox, because it or the database is the trouble."""

import logging
import time
from contextlib import closing
from pathlib import Path

from orchestration.audit import Actor
from orchestration.errors import UpkeepError
from orchestration.http import Caller
from orchestration.notifications.senders import sender_for
from orchestration.notifications.sending import OutgoingMessage
from orchestration.outbox import Alert
from orchestration.outbox.messages import alert_channels
from orchestration.settings import Settings

_SECONDS_BETWEEN_REMINDERS = 3600
log = logging.getLogger("upkeep")


def alert_directly(settings: Settings, actor: Actor, trouble: str, alert: Alert) -> None:
    """At most once an hour for each trouble. A file remembers, since the database may be gone."""
    marker = _marker(settings, trouble)
    if marker.exists() and time.time() - marker.stat().st_mtime < _SECONDS_BETWEEN_REMINDERS:
        return
    marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker.touch()
    _send(settings, actor, alert)


def announce_recovery(settings: Settings, actor: Actor, trouble: str, alert: Alert) -> None:
    try:
        _marker(settings, trouble).unlink()
    except FileNotFoundError:
        return
    _send(settings, actor, alert)


def call_heartbeat(settings: Settings) -> None:
    if settings.heartbeat_url:
        with closing(Caller("The heartbeat URL", settings.outbox.timeout)) as caller:
            caller.call("GET", settings.heartbeat_url.get_secret_value()).require_ok()


def _marker(settings: Settings, trouble: str) -> Path:
    return settings.home / "troubles" / trouble


def _send(settings: Settings, actor: Actor, alert: Alert) -> None:
    text = alert.text(settings, actor)
    log.warning("%s", text)
    for channel in alert_channels(settings):
        try:
            with closing(sender_for(channel, settings)) as sender:
                sender.send(OutgoingMessage("", alert.kind, text))
        except UpkeepError as error:
            log.warning("That alert did not go out: %s", error)
