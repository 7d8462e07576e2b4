"""Queues an escalation's ticket, and its mail to the manager."""

import json
from collections.abc import Sequence

from orchestration.database import Transaction
from orchestration.delivery.dead_letters.entries import DeadLetter
from orchestration.outbox import Message, queue
from orchestration.outbox.messages import channels_that_are_set
from orchestration.outbox.templates import Templates
from orchestration.settings import Settings


def escalate(
    tx: Transaction,
    settings: Settings,
    entries: Sequence[DeadLetter],
    table: str,
    by: str,
    notes: str,
) -> list[str]:
    """Return who cannot be told."""
    templates = Templates(settings)
    manager = settings.manager_email or ""
    messages = []
    for entry in entries:
        facts = {"reference": entry.reference, **vars(entry), "by": by, "notes": notes}
        mail = templates.render("dead_letter_escalated", **facts)
        ticket = {
            "deadLetterId": entry.reference,
            "kind": entry.kind,
            "itemId": entry.item_id,
            "target": entry.target,
            "failureStatus": entry.cause,
            "failureReason": entry.error,
            "retryCount": entry.attempts,
            "escalatedBy": by,
            "notes": notes,
        }
        about = {"about_table": table, "about_key": entry.item_id}
        to = {"recipient": manager, "recipient_id": "manager"}
        if settings.outbox.tickets:
            messages.append(Message("ticket", "dead_letter_escalated", json.dumps(ticket), **about))
        messages.append(Message("mail", "dead_letter_escalated", **vars(mail), **to, **about))
    queue(tx, messages)
    channels = channels_that_are_set(settings)
    sends_mail = "mail" in channels and settings.outbox.mail != "log"
    lacks_tickets = settings.outbox.tickets and "ticket" not in channels
    reachable = {
        "the ticket system: UPKEEP_TICKET_WEBHOOK_URL is not set": not lacks_tickets,
        "the manager: mail or UPKEEP_MANAGER_EMAIL is not set": manager and sends_mail,
    }
    return [who for who, can_be_told in reachable.items() if not can_be_told]
