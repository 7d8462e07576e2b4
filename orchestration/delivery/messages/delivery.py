"""Sends what is waiting, each channel by itself so that a slow one delays no other."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from datetime import timedelta

from orchestration.audit import Actor
from orchestration.database import Database, Queries, Transaction
from orchestration.database.leases import BusyError, leased
from orchestration.delivery.messages.channel import ChannelDelivery
from orchestration.delivery.messages.report import DeliveryReport, record_messages
from orchestration.delivery.messages.senders import sender_for
from orchestration.delivery.messages.unsendable import needs_a_run, review
from orchestration.delivery.pauses import Pauses
from orchestration.delivery.pauses.paths import list_pauses, probe_now
from orchestration.outbox.alerts import unsent_alerts
from orchestration.outbox.messages import RECIPIENT, Channel, conditions, unsendable
from orchestration.settings import Settings

SQL = Queries(__file__)
JOB = "deliver_outbox"
_SHORTEST_LEASE = timedelta(seconds=5)
_MOST_UNSENT_ALERTS = 100


def has_work(tx: Transaction, settings: Settings) -> bool:
    return bool(_due_channels(tx, settings)) or needs_a_run(tx, settings)


def deliver(database: Database, settings: Settings, actor: Actor) -> DeliveryReport:
    settings.require_enabled(JOB)
    report = DeliveryReport()
    review(database, settings, actor, report)
    with database.transaction() as tx:
        channels = tx.column(SQL.channels_in_demand.format(**conditions(settings)))
        # Whoever starts a run by hand has most likely fixed the channel.
        Pauses(settings, settings.outbox.pausing, actor).review(
            tx, "outbox", lambda path: path.target in channels, lambda _: bool(actor.operator)
        )
    if settings.outbox.mail == "log" and "mail" in channels:
        channels.remove("mail")
        _log_mail(database, settings, actor, report)
    _drain(database, settings, actor, channels, report)
    with database.transaction(read_only=True) as tx:
        wait = settings.outbox.pausing.give_up_after
        report.unsent_alerts = unsent_alerts(tx, settings, _MOST_UNSENT_ALERTS, within=wait)
        report.unsendable = unsendable(tx, settings)
    return report


def recipients_are_due(tx: Transaction, settings: Settings) -> bool:
    return any(channel.startswith(RECIPIENT) for channel in _due_channels(tx, settings))


def tell_recipients(database: Database, settings: Settings, actor: Actor) -> None:
    """Somebody has ordered these erasures, so their webhooks go whether or not any job is live."""
    with database.transaction() as tx:
        for paused in list_pauses(tx, "outbox") if actor.operator else ():
            if paused.target.startswith(RECIPIENT):
                probe_now(tx, paused.path)
        channels = [each for each in _due_channels(tx, settings) if each.startswith(RECIPIENT)]
    _drain(database, settings, replace(actor, job=JOB), channels, DeliveryReport())


def _due_channels(tx: Transaction, settings: Settings) -> list[Channel]:
    return tx.column(SQL.due_channels.format(**conditions(settings)))


def _drain(
    database: Database,
    settings: Settings,
    actor: Actor,
    channels: list[Channel],
    report: DeliveryReport,
) -> None:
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
        for part in threads.map(drain, channels):
            report.counts += part.counts
            report.settings_faults += part.settings_faults


def _log_mail(database: Database, settings: Settings, actor: Actor, report: DeliveryReport) -> None:
    while True:
        with database.transaction() as tx:
            logged = tx.column(SQL.log_mail, limit=1000)
            record_messages(tx, settings, actor, "logged", logged)
        if not logged:
            return
        report.counts["mail", "logged"] += len(logged)
