"""A message, and the channels it can go by."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from orchestration.audit.masking import KeyMask
from orchestration.database import Queries, Query, Transaction
from orchestration.database.queries import compose, literal
from orchestration.settings import Settings

SQL = Queries(__file__)
TABLE = "upkeep.outbox"

# One of mail, ticket, customer and none, a channel for alerts, or `RECIPIENT` and a name.
Channel = str
RECIPIENT = "recipient:"
Lack = Literal["no_channel", "no_recipient"]
HOW_TO_SET = {
    "mail": 'set UPKEEP_SMTP_URL and UPKEEP_MAIL_FROM, or outbox.mail = "table"',
    "ticket": "set UPKEEP_TICKET_WEBHOOK_URL, or outbox.tickets = false",
    "customer": "set UPKEEP_CUSTOMER_WEBHOOK_URL, or outbox.customer_calls = false",
}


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
    message_id: str | None = None  # None: a random one


@dataclass(frozen=True)
class Unsendable:
    """Messages, other than alerts, that wait for their channel or their recipient."""

    channel: str
    cause: Lack
    count: int

    @property
    def lacks(self) -> str:
        return self.cause.removeprefix("no_")

    @property
    def fix(self) -> str:
        if self.cause == "no_recipient":
            return "set UPKEEP_MANAGER_EMAIL, or give each lead a partner who has an address"
        name = self.channel.removeprefix(RECIPIENT)
        return HOW_TO_SET.get(self.channel, f"give [recipients.{name}] its url again")


def recipient_id_of_user(settings: Settings, key: str) -> str:
    """What the audit trail keeps of a user. Some tables name one by login or by address."""
    mask = KeyMask("users", settings, "all but UUIDs")
    return f"user {key if key.isdecimal() else mask.shown(key)}"


def queue(tx: Transaction, messages: Sequence[Message]) -> None:
    if messages:
        tx.run(SQL.queue, messages=json.dumps([vars(message) for message in messages]))


def channels_that_are_set(settings: Settings) -> list[Channel]:
    given: dict[Channel, object] = {
        **settings.alert_secrets,
        "ticket": settings.ticket_webhook_url,
        "customer": settings.customer_webhook_url,
        "mail": settings.smtp_url or settings.outbox.mail in ("table", "log"),
    }
    given |= {RECIPIENT + name: each.url for name, each in settings.recipients.items()}
    return [channel for channel, setting in given.items() if setting]


def alert_channels(settings: Settings) -> list[Channel]:
    return [channel for channel, secret in settings.alert_secrets.items() if secret]


def waiting_by_channel(tx: Transaction) -> dict[str, int]:
    return dict(tx.tuples(SQL.waiting_by_channel))


def conditions(settings: Settings) -> dict[str, Query]:
    """SQL about a row of the outbox. `lack` is NULL for a message that can be sent."""
    channels = literal(channels_that_are_set(settings))
    needs_recipient = literal(settings.outbox.mail != "log")
    lack = SQL.lack.format(channels=channels, needs_recipient=needs_recipient)
    return {
        "lack": lack,
        "is_alert": compose("channel = ANY ({})", literal([*settings.alert_secrets, "none"])),
    }


def unsendable(tx: Transaction, settings: Settings) -> list[Unsendable]:
    return tx.fetch(Unsendable, SQL.unsendable.format(**conditions(settings)))


def failing_messages(settings: Settings) -> Query:
    """The messages that have failed, or that lack a channel or a recipient."""
    return SQL.failing.format(**conditions(settings))
