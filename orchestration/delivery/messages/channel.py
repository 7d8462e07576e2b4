"""Sends the messages of one channel, one after another. The channel is their path."""

import time
from contextlib import nullcontext
from dataclasses import dataclass

from orchestration.audit import Actor
from orchestration.common import backoff
from orchestration.common.errors import ServiceError, UsageError
from orchestration.database import Queries, Transaction
from orchestration.database.leases import Lease
from orchestration.delivery.messages import digests
from orchestration.delivery.messages.direct import alert_directly
from orchestration.delivery.messages.mail_table import MailTable
from orchestration.delivery.messages.report import DeliveryReport
from orchestration.delivery.messages.sending import ChannelSender, WaitingMessage
from orchestration.delivery.messages.waiting import WaitingMessages
from orchestration.delivery.pauses import Attempt, Fault, Path, Pauses, fault_of
from orchestration.delivery.pauses.paths import least_recently_tried, state_of
from orchestration.outbox import Alert, queue_alerts
from orchestration.outbox.messages import Channel, alert_channels
from orchestration.settings import Settings

SQL = Queries(__file__)
_BUDGET_SECONDS = 600
_SECONDS_BETWEEN_DIGESTS = 5


@dataclass
class ChannelDelivery:
    lease: Lease
    settings: Settings
    actor: Actor
    channel: Channel
    sender: ChannelSender
    report: DeliveryReport

    def __post_init__(self) -> None:
        self._path = Path("outbox", self.channel)
        self._pauses = Pauses(self.settings, self.settings.outbox.pausing, self.actor)

    def run(self) -> None:
        started = next_digests = time.monotonic()
        while time.monotonic() - started < _BUDGET_SECONDS:
            with self.lease.transaction() as tx:
                if time.monotonic() >= next_digests:
                    digests.combine(tx, self.settings, self.channel)
                    next_digests = time.monotonic() + _SECONDS_BETWEEN_DIGESTS
                message, is_probe = self._take_next(tx)
            if message is None:
                return
            if self.report.counts:
                time.sleep(self.sender.seconds_between)
            try:
                self._send(message, is_probe)
            except ServiceError as error:
                self._fail(message, fault_of(error), is_probe)
            except UsageError as error:  # the template for digests does not work
                self._fail(message, Fault("item", str(error)), is_probe=False)

    def _take_next(self, tx: Transaction) -> tuple[WaitingMessage | None, bool]:
        """The attempt is counted before sending, so that a repeat after a crash shows."""
        state = state_of(tx, self._path)
        if not (state and state.is_paused):
            return tx.fetch_first(WaitingMessage, SQL.take_next, channel=self.channel), False
        ids = [] if state.is_waiting(tx.now()) else tx.column(SQL.waiting_ids, channel=self.channel)
        if not state.probes_in_order:
            ids = least_recently_tried(tx, self._path, ids)
        return tx.fetch_first(WaitingMessage, SQL.take, id=ids[0]) if ids else None, True

    def _send(self, message: WaitingMessage, is_probe: bool) -> None:
        with self.lease.transaction() as tx:
            outgoing = digests.outgoing(tx, self.settings, message)
        # The application's table is in the same database, so there it can be exactly once.
        with self.lease.transaction() if isinstance(self.sender, MailTable) else nullcontext():
            self.sender.send(outgoing)
            with self.lease.transaction() as tx:
                self._waiting(tx).finish(message, "sent")
                self._pauses.assess(tx, self._path, [Attempt(str(message.id), None, is_probe)])

    def _fail(self, message: WaitingMessage, fault: Fault, is_probe: bool) -> None:
        key, outbox = str(message.id), self.settings.outbox
        tries = message.attempts - message.attempts_before_retry
        with self.lease.transaction() as tx:
            found = self._pauses.assess(tx, self._path, [Attempt(key, fault, is_probe)])
            is_counted = found.effects[key] == "counted"
            if is_counted:
                usual = backoff.exponential(outbox.backoff_step, tries, outbox.backoff_cap)
                tx.run(SQL.postpone, id=message.id, error=fault.cause, wait=max(usual, fault.wait))
            else:
                may_have_arrived = fault.blame == "unclear"
                tx.run(SQL.uncount, id=message.id, error=fault.cause, was_sent=may_have_arrived)
            waiting = self._waiting(tx)
            if is_counted and (fault.is_final or tries >= outbox.max_attempts):
                waiting.dead_letter(
                    [message], "refused" if fault.is_final else "exhausted", fault.cause
                )
            elif found.effects[key] == "given_up":
                waiting.give_up(self._pauses.why_given_up("outbox", fault.cause), only=message.id)
            self._pauses.follow_up(tx, self._path, found, waiting)
        if fault.needs_a_person and found.state.is_confirmed:
            self.report.settings_faults = [fault.cause]
        if waiting.dead_letters:
            facts = {"Channel": self.channel, "Message": message.kind, "Error": fault.cause}
            alert = Alert("OUTBOX DEAD LETTER", facts, "A person must act.", "upkeep dlq list")
            self._raise(alert)
        else:
            self.report.counts[self.channel, "postponed"] += 1

    def _waiting(self, tx: Transaction) -> WaitingMessages:
        return WaitingMessages(tx, self.settings, self.actor, self.channel, self.report)

    def _raise(self, alert: Alert) -> None:
        """Directly, since the outbox is the trouble. Without a channel it is for the console."""
        if alert_channels(self.settings):
            alert_directly(self.settings, self.actor, f"outbox-dead-{self.channel}", alert)
        else:
            with self.lease.transaction() as tx:
                queue_alerts(tx, self.settings, self.actor, [alert])
