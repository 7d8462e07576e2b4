"""Sends what is waiting, each channel by itself so that a slow one delays no other."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import timedelta

from orchestration import backoff
from orchestration.audit import Actor, record
from orchestration.database import Database, Queries, Transaction
from orchestration.database.leases import BusyError, Lease, leased
from orchestration.dead_letters.entries import NewEntry, open_entries
from orchestration.errors import ServiceError, UpkeepError, UsageError
from orchestration.notifications import digests
from orchestration.notifications.direct import alert_directly, announce_recovery
from orchestration.notifications.mail_table import MailTable
from orchestration.notifications.senders import sender_for
from orchestration.notifications.sending import (
    ChannelSender,
    NotTheMessagesFaultError,
    RefusedForGoodError,
    RefusedForNowError,
    SettingsFaultError,
    ThrottledError,
    WaitingMessage,
)
from orchestration.outbox import Alert
from orchestration.outbox.messages import ALERT_CHANNELS, TABLE, Channel, channels_that_are_set
from orchestration.settings import Settings

SQL = Queries(__file__)
JOB = "deliver_outbox"
_BUDGET_SECONDS = 600
_SHORTEST_LEASE = timedelta(seconds=5)
_SECONDS_BETWEEN_DIGESTS = 5
_MOST_UNSENT_ALERTS = 100


@dataclass(frozen=True)
class LoggedMessage:
    id: int
    channel: str
    subject: str
    summary: str


@dataclass(frozen=True)
class _Subjects:
    channel: str
    kind: str
    recipient_id: str | None
    about: str
    keys: list[str]


@dataclass
class DeliveryReport:
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by channel and outcome
    settings_faults: list[str] = field(default_factory=list)
    unsent_alerts: list[LoggedMessage] = field(default_factory=list)  # the first few


def has_work(tx: Transaction) -> bool:
    return bool(tx.value(SQL.has_work))


def waiting_by_channel(tx: Transaction) -> dict[str, int]:
    return dict(tx.tuples(SQL.waiting_by_channel))


def deliver(database: Database, settings: Settings, actor: Actor) -> DeliveryReport:
    settings.require_enabled(JOB)
    channels = channels_that_are_set(settings)
    report = _log_the_unsendable(database, actor, channels)
    with database.transaction(read_only=True) as tx:
        waiting = waiting_by_channel(tx)

    def drain(channel: Channel) -> DeliveryReport:
        lease_time = max(3 * settings.outbox.timeout, _SHORTEST_LEASE)
        own = DeliveryReport()
        with (
            suppress(BusyError),
            leased(database, f"outbox:{channel}", lease_time) as lease,
            closing(sender_for(channel, settings, database)) as sender,
        ):
            _ChannelDelivery(lease, settings, actor, channel, sender, own).run()
        return own

    with ThreadPoolExecutor() as threads:
        for part in threads.map(drain, [channel for channel in channels if channel in waiting]):
            report.counts += part.counts
            report.settings_faults += part.settings_faults
    return report


def _log_the_unsendable(
    database: Database, actor: Actor, channels: list[Channel]
) -> DeliveryReport:
    report = DeliveryReport()
    while True:
        with database.transaction() as tx:
            logged = tx.fetch(LoggedMessage, SQL.log_unsendable, channels=channels, limit=1000)
            _record(tx, actor, "logged", [message.id for message in logged])
        if not logged:
            return report
        report.counts.update((message.channel, "logged") for message in logged)
        alerts = [message for message in logged if message.channel in (*ALERT_CHANNELS, "none")]
        report.unsent_alerts += alerts[: _MOST_UNSENT_ALERTS - len(report.unsent_alerts)]


def _record(tx: Transaction, actor: Actor, outcome: str, ids: list[int]) -> None:
    for group in tx.fetch(_Subjects, SQL.subjects, ids=ids):
        details = {
            "channel": group.channel,
            "template": group.kind,
            "recipient": group.recipient_id,
        }
        record(tx, actor, f"message_{outcome}", table=group.about, keys=group.keys, details=details)


@dataclass
class _ChannelDelivery:
    lease: Lease
    settings: Settings
    actor: Actor
    channel: Channel
    sender: ChannelSender
    report: DeliveryReport

    def run(self) -> None:
        started = next_combining = time.monotonic()
        while time.monotonic() - started < _BUDGET_SECONDS:
            with self.lease.transaction() as tx:
                if time.monotonic() >= next_combining:
                    digests.combine(tx, self.settings, self.channel)
                    next_combining = time.monotonic() + _SECONDS_BETWEEN_DIGESTS
                # Counted before it is sent, so that a repeat after a crash shows.
                message = tx.fetch_first(WaitingMessage, SQL.take_next, channel=self.channel)
            if message is None:
                return
            try:
                self._send(message)
            except (ServiceError, RefusedForNowError, RefusedForGoodError, UsageError) as error:
                self._fail(message, error)
                if isinstance(error, ServiceError):
                    return
            time.sleep(self.sender.seconds_between)

    def _send(self, message: WaitingMessage) -> None:
        with self.lease.transaction() as tx:
            outgoing = digests.outgoing(tx, self.settings, message)
        # The application's table is in the same database, so there it can be exactly once.
        with self.lease.transaction() if isinstance(self.sender, MailTable) else nullcontext():
            self.sender.send(outgoing)
            with self.lease.transaction() as tx:
                self._finish(tx, message, "sent")
        recovered = Alert("OUTBOX RECOVERED", {"Channel": self.channel})
        announce_recovery(self.settings, self.actor, f"outbox-{self.channel}", recovered)

    def _fail(self, message: WaitingMessage, error: UpkeepError) -> None:
        outbox = self.settings.outbox
        tries = message.attempts - message.attempts_before_retry
        wait = backoff.exponential(outbox.backoff_step, tries, outbox.backoff_cap)
        is_blameless = isinstance(error, NotTheMessagesFaultError)
        if isinstance(error, ThrottledError):
            wait = error.wait or wait
        is_dead = isinstance(error, RefusedForGoodError) or (
            tries >= outbox.max_attempts and not is_blameless
        )
        with self.lease.transaction() as tx:
            tx.run(SQL.postpone, id=message.id, error=str(error), wait=wait, refund=is_blameless)
            if isinstance(error, ServiceError):
                tx.run(SQL.postpone_channel, channel=self.channel, wait=wait)
            entry = self._dead_letter(tx, message, error) if is_dead else None
        if isinstance(error, SettingsFaultError):
            self.report.settings_faults.append(str(error))
        facts = {"Channel": self.channel, "Message": message.kind, "Error": error}
        if entry:
            alert = Alert("OUTBOX DEAD LETTER", facts, "A person must act.", "upkeep dlq list")
            alert_directly(self.settings, self.actor, f"outbox-dead-{self.channel}", alert)
        else:
            self.report.counts[self.channel, "postponed"] += 1
        if not entry and not isinstance(error, ThrottledError):
            alert = Alert("OUTBOX FAILING", facts, "It will be tried again.", "upkeep doctor")
            alert_directly(self.settings, self.actor, f"outbox-{self.channel}", alert)

    def _dead_letter(
        self, tx: Transaction, message: WaitingMessage, error: UpkeepError
    ) -> str | None:
        if not self._finish(tx, message, "dead"):
            return None
        cause = "refused" if isinstance(error, RefusedForGoodError) else "exhausted"
        details = {"template": message.kind, "recipient": message.recipient_id}
        dead = NewEntry(str(message.id), self.channel, cause, str(error), message.attempts, details)
        return open_entries(tx, self.actor, "outbox", TABLE, [dead]).get(dead.item_id)

    def _finish(self, tx: Transaction, message: WaitingMessage, status: str) -> bool:
        """False if the message was erased while it was being sent."""
        if not tx.run(SQL.finish, id=message.id, status=status):
            return False
        _record(tx, self.actor, status, [message.id])
        self.report.counts[self.channel, status] += 1
        return True
