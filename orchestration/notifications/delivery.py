"""Sends what is waiting, each channel by itself so that a slow one delays no other."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta

from orchestration.audit import Actor
from orchestration.database import Database, Queries, Transaction
from orchestration.database.leases import BusyError, leased
from orchestration.notifications.channel import ChannelDelivery
from orchestration.notifications.report import DeliveryReport, LoggedMessage, record_messages
from orchestration.notifications.senders import sender_for
from orchestration.outbox.messages import (
    ALERT_CHANNELS,
    Channel,
    channels_that_are_set,
    waiting_by_channel,
)
from orchestration.pausing import Path, Pauses
from orchestration.pausing.paths import paused_paths, probe_now
from orchestration.settings import Settings

SQL = Queries(__file__)
JOB = "deliver_outbox"
_SHORTEST_LEASE = timedelta(seconds=5)
_MOST_UNSENT_ALERTS = 100


def has_work(tx: Transaction) -> bool:
    return bool(tx.value(SQL.has_work))


def deliver(database: Database, settings: Settings, actor: Actor) -> DeliveryReport:
    settings.require_enabled(JOB)
    channels = channels_that_are_set(settings)
    report = _log_the_unsendable(database, actor, channels)
    with database.transaction() as tx:
        _review_pauses(tx, settings, actor)
        waiting = waiting_by_channel(tx)

    def drain(channel: Channel) -> DeliveryReport:
        lease_time = max(3 * settings.outbox.timeout, _SHORTEST_LEASE)
        own = DeliveryReport()
        with (
            suppress(BusyError),
            leased(database, f"outbox:{channel}", lease_time) as lease,
            closing(sender_for(channel, settings, database)) as sender,
        ):
            ChannelDelivery(lease, settings, actor, channel, sender, own).run()
        return own

    with ThreadPoolExecutor() as threads:
        for part in threads.map(drain, [channel for channel in channels if channel in waiting]):
            report.counts += part.counts
            report.settings_faults += part.settings_faults
    return report


def _review_pauses(tx: Transaction, settings: Settings, actor: Actor) -> None:
    pauses = Pauses(settings, settings.outbox.pausing, actor)
    for paused in paused_paths(tx, "outbox"):
        path = Path("outbox", paused.target)
        if not pauses.limits.enabled:
            pauses.end(tx, path, "pausing is switched off")
        elif paused.target not in waiting_by_channel(tx):
            pauses.end(tx, path, "no message waits for it any more")
        elif actor.operator:  # whoever starts a run by hand has most likely fixed the channel
            probe_now(tx, path)


def _log_the_unsendable(
    database: Database, actor: Actor, channels: list[Channel]
) -> DeliveryReport:
    report = DeliveryReport()
    while True:
        with database.transaction() as tx:
            logged = tx.fetch(LoggedMessage, SQL.log_unsendable, channels=channels, limit=1000)
            record_messages(tx, actor, "logged", [message.id for message in logged])
        if not logged:
            return report
        report.counts.update((message.channel, "logged") for message in logged)
        alerts = [message for message in logged if message.channel in (*ALERT_CHANNELS, "none")]
        report.unsent_alerts += alerts[: _MOST_UNSENT_ALERTS - len(report.unsent_alerts)]
