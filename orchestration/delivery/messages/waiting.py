"""Ends the wait of a channel's messages, or gives them attempts back."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from orchestration.audit import Actor
from orchestration.database import Queries, Transaction
from orchestration.delivery.dead_letters.entries import open_entries
from orchestration.delivery.messages.report import DeliveryReport, record_messages
from orchestration.delivery.messages.sending import WaitingMessage
from orchestration.outbox.messages import TABLE, Channel
from orchestration.settings import Settings

SQL = Queries(__file__)


@dataclass
class WaitingMessages:
    tx: Transaction
    settings: Settings
    actor: Actor
    channel: Channel
    report: DeliveryReport
    dead_letters: int = 0  # how many this object has opened
    table = TABLE

    def is_empty(self) -> bool:
        return not self.tx.value(SQL.waiting_ids, channel=self.channel)

    def refund(self, item_ids: list[str], since: datetime) -> list[str]:
        lost = Counter(item_ids)
        return [key for key in lost if self.tx.run(SQL.refund, id=key, attempts=lost[key])]

    def give_up(self, error: str, only: int | None = None) -> None:
        messages = self.tx.fetch(WaitingMessage, SQL.waiting, channel=self.channel, only=only)
        self.dead_letter(messages, "target_down", error)

    def dead_letter(self, messages: list[WaitingMessage], cause: str, error: str) -> None:
        entries = [each.as_entry(cause, error) for each in messages if self.finish(each, "dead")]
        self.dead_letters += len(open_entries(self.tx, self.actor, "outbox", TABLE, entries))

    def finish(self, message: WaitingMessage, status: str) -> bool:
        """False if the message was erased while it was being sent."""
        if not self.tx.run(SQL.finish, id=message.id, status=status):
            return False
        record_messages(self.tx, self.settings, self.actor, status, [message.id])
        self.report.counts[self.channel, status] += 1
        return True
