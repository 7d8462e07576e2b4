"""A message, and the channels it can go by."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from orchestration.database import Queries, Transaction
from orchestration.settings import Settings

SQL = Queries(__file__)
TABLE = "upkeep.outbox"

Channel = Literal["mail", "telegram", "slack", "ticket", "customer", "none"]
ALERT_CHANNELS = ("telegram", "slack")


@dataclass(frozen=True)
class Message:
    channel: Channel
    kind: str
    body: str
    subject: str = ""
    summary: str = ""  # its line in a digest
    recipient: str = ""  # only mail has one; the settings address the other channels
    recipient_id: str | None = None  # what the audit trail keeps in place of the address
    about_table: str | None = None
    about_key: str | None = None


def queue(tx: Transaction, messages: Sequence[Message]) -> None:
    if messages:
        tx.run(SQL.queue, messages=json.dumps([vars(message) for message in messages]))


def channels_that_are_set(settings: Settings) -> list[Channel]:
    given: dict[Channel, object] = {
        "telegram": settings.telegram_token,
        "slack": settings.slack_webhook_url,
        "ticket": settings.ticket_webhook_url,
        "customer": settings.customer_webhook_url,
        "mail": settings.smtp_url or settings.outbox.mail == "table",
    }
    return [channel for channel, setting in given.items() if setting]


def alert_channels(settings: Settings) -> list[Channel]:
    return [each for each in channels_that_are_set(settings) if each in ALERT_CHANNELS]


def waiting_by_channel(tx: Transaction) -> dict[str, int]:
    return dict(tx.tuples(SQL.waiting_by_channel))
