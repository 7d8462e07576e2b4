"""Alerts that cannot go through the outbox, because it or the database is the trouble."""

import fcntl
import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from orchestration.audit import Actor
from orchestration.common.errors import UpkeepError
from orchestration.common.http import Caller
from orchestration.delivery.messages.senders import sender_for
from orchestration.delivery.messages.sending import OutgoingMessage
from orchestration.outbox import Alert
from orchestration.outbox.messages import Channel, alert_channels
from orchestration.settings import Settings

_FOLDER = "troubles"
_SECONDS_BETWEEN_REMINDERS = 3600
log = logging.getLogger("upkeep")


def alert_directly(settings: Settings, actor: Actor, trouble: str, alert: Alert) -> None:
    """Once an hour for each trouble. A channel that did not take it gets it with the next call."""
    with _markers(settings, trouble) as markers:
        for channel, marker in markers.items():
            age = time.time() - marker.stat().st_mtime if marker.exists() else math.inf
            if age >= _SECONDS_BETWEEN_REMINDERS and _send(settings, actor, channel, alert):
                marker.touch()


def announce_recovery(settings: Settings, actor: Actor, trouble: str, alert: Alert) -> None:
    """To each channel that has heard of the trouble."""
    if not (settings.home / _FOLDER).exists():
        return
    with _markers(settings, trouble) as markers:
        for channel, marker in markers.items():
            if marker.exists() and _send(settings, actor, channel, alert):
                marker.unlink()


def call_heartbeat(settings: Settings) -> None:
    if settings.heartbeat_url:
        with closing(Caller("The heartbeat URL", settings.outbox.timeout)) as caller:
            caller.call("GET", settings.heartbeat_url.get_secret_value()).require_ok()


@contextmanager
def _markers(settings: Settings, trouble: str) -> Iterator[dict[Channel | None, Path]]:
    """Files remember who has been told, since the database may be gone. None stands for the log."""
    folder = settings.home / _FOLDER
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # `up` and a run may notice the same trouble
        channels = [None, *alert_channels(settings)]
        yield {channel: folder / f"{trouble}.{channel or 'log'}" for channel in channels}


def _send(settings: Settings, actor: Actor, channel: Channel | None, alert: Alert) -> bool:
    text = alert.text(settings, actor)
    if not channel:
        log.warning("%s", text)
        return True
    try:
        with closing(sender_for(channel, settings)) as sender:
            sender.send(OutgoingMessage("", alert.kind, text))
    except UpkeepError as error:
        log.warning("The alert %s did not go out: %s", alert.headline, error)
        return False
    return True
