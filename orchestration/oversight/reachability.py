"""Whether the channels and services answer, asked without sending any message."""

import socket
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

from pydantic import SecretStr

from orchestration.database import Database
from orchestration.database.fit import Misfit
from orchestration.errors import NotApplicableError, ServiceError, UpkeepError
from orchestration.notifications.mail_table import MailTable
from orchestration.notifications.smtp import Smtp
from orchestration.notifications.web import Telegram
from orchestration.orders.backend import Backend
from orchestration.outbox.messages import alert_channels, channels_that_are_set
from orchestration.settings import Settings

_URLS = ("slack_webhook_url", "ticket_webhook_url", "customer_webhook_url", "heartbeat_url")


def channel_misfits(database: Database, settings: Settings) -> Iterator[Misfit]:
    if not alert_channels(settings):
        mend = "set UPKEEP_SLACK_WEBHOOK_URL, or UPKEEP_TELEGRAM_TOKEN and UPKEEP_TELEGRAM_CHAT_ID"
        yield Misfit("Alerts have no channel, and will only be logged", mend, "warning")
    if "mail" not in channels_that_are_set(settings):
        mend = 'set UPKEEP_SMTP_URL and UPKEEP_MAIL_FROM, or outbox.mail = "table"'
        yield Misfit("Mail has no channel, and will only be logged", mend, "warning")
    elif not settings.manager_email:
        yield Misfit("Mail to the manager has no recipient", "set UPKEEP_MANAGER_EMAIL", "warning")
    for name in _URLS:
        if url := getattr(settings, name):
            yield from _answers(f"UPKEEP_{name.upper()}", partial(_connect, url))
    if settings.telegram_token:
        with closing(Telegram(settings, settings.telegram_token)) as telegram:
            yield from _answers("UPKEEP_TELEGRAM_TOKEN and its chat id", telegram.find_chat)
    if settings.outbox.mail == "table":
        with database.transaction() as tx:
            yield from MailTable(settings, database).misfits(tx)
    elif settings.smtp_url:
        with closing(Smtp(settings, settings.smtp_url)) as smtp:
            yield from _answers("UPKEEP_SMTP_URL", smtp.connect)


def order_misfits(backend: Backend) -> Iterator[Misfit]:
    settings, workflows = backend.settings, backend.workflows
    total = backend.service.eligible(1, 1000, ()).total
    if workflows is None:
        if not (total or settings.order_service_url):
            raise NotApplicableError("no order service, no way to start workflows, no failed order")
        mend = "set UPKEEP_TEMPORAL_ADDRESS or UPKEEP_ORDER_RESTART_URL"
        yield Misfit("There is no way to start a workflow", mend)
    elif settings.order_restart_url:
        yield from _answers(
            "UPKEEP_ORDER_RESTART_URL", partial(_connect, settings.order_restart_url)
        )
    else:
        yield from _answers("UPKEEP_TEMPORAL_ADDRESS", partial(workflows.state, "upkeep-doctor"))


def _answers(setting: str, ask: Callable[[], object]) -> Iterator[Misfit]:
    try:
        ask()
    except UpkeepError as error:
        yield Misfit(f"Unreachable: {error}", f"check {setting}")


def _connect(url: SecretStr) -> None:
    parts = urlsplit(url.get_secret_value())
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        socket.create_connection((parts.hostname, port), timeout=5).close()
    except OSError as error:
        raise ServiceError(f"no connection ({type(error).__name__})") from None
