"""The sender for each channel that the settings name."""

from orchestration.database import Database
from orchestration.delivery.messages.mail_table import MailTable
from orchestration.delivery.messages.recipient import RecipientWebhook
from orchestration.delivery.messages.sending import ChannelSender
from orchestration.delivery.messages.smtp import Smtp
from orchestration.delivery.messages.web import ALERT_SENDERS, Webhook
from orchestration.outbox.messages import RECIPIENT, Channel
from orchestration.settings import Settings


def sender_for(
    channel: Channel, settings: Settings, database: Database | None = None
) -> ChannelSender:
    if secret := settings.alert_secrets.get(channel):
        return ALERT_SENDERS[channel](settings, secret)
    match channel:
        case "ticket" if settings.ticket_webhook_url:
            return Webhook(settings, settings.ticket_webhook_url, "ticket")
        case "customer" if settings.customer_webhook_url:
            return Webhook(settings, settings.customer_webhook_url, "customer")
        case "mail" if settings.outbox.mail == "table" and database:
            return MailTable(settings, database)
        case "mail" if settings.smtp_url:
            return Smtp(settings, settings.smtp_url)
    if channel.startswith(RECIPIENT) and database:
        return RecipientWebhook(settings, database, channel.removeprefix(RECIPIENT))
    raise LookupError(channel)
