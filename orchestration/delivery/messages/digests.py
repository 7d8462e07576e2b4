"""Combines many waiting messages of one kind for one recipient into one."""

from orchestration.database import Queries, Transaction
from orchestration.delivery.messages.sending import OutgoingMessage, WaitingMessage
from orchestration.outbox.messages import Channel
from orchestration.outbox.templates import Templates
from orchestration.settings import Settings

SQL = Queries(__file__)
# A mail lists all its members. An alert lists what fits, and counts the rest.
_MOST_IN_A_MAIL, _MOST_IN_AN_ALERT = 1000, 2**31 - 1
_ALERT_LINES = 10
_ALERT_LINE_LENGTH = 190  # ten lines fit into Telegram's 4,096, even if each character counts twice


def combine(tx: Transaction, settings: Settings, channel: Channel) -> None:
    if channel == "mail" or channel in settings.alert_secrets:
        size = _MOST_IN_A_MAIL if channel == "mail" else _MOST_IN_AN_ALERT
        tx.run(SQL.combine, channel=channel, above=settings.outbox.digest_above, size=size)


def outgoing(tx: Transaction, settings: Settings, message: WaitingMessage) -> OutgoingMessage:
    """A digest is worded only now, so that a member erased in the meantime is not in it."""
    subject, body = message.subject, message.body
    if message.is_digest and message.channel == "mail":
        lines = tx.column(SQL.digest_lines, id=message.id, limit=None)
        mail = Templates(settings).render("digest", kind=message.kind, lines=lines)
        subject, body = mail.subject, mail.body
    elif message.is_digest:
        lines = tx.column(SQL.digest_lines, id=message.id, limit=_ALERT_LINES)
        total = tx.value(SQL.digest_size, id=message.id)
        is_dead = "dead_letter" in message.kind
        parts = [
            f"{subject}: {total} of them",
            *(line[:_ALERT_LINE_LENGTH] for line in lines),
            f"… and {total - len(lines)} more." if total > len(lines) else "",
            "A person must act.\nNext: upkeep dlq list" if is_dead else "Next: upkeep status",
        ]
        body = "\n".join(filter(None, parts))
    return OutgoingMessage(message.message_id, message.kind, body, subject, message.recipient)
