"""What `doctor` says about the sending duties and their channels. It sends nothing."""

import socket
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from urllib.parse import urlsplit

import psycopg
from pydantic import SecretStr

from orchestration.audit import Actor
from orchestration.common.errors import NotApplicableError, ServiceError, UpkeepError
from orchestration.common.wording import counted
from orchestration.database import Database, Transaction
from orchestration.database.problems import Problem, has_error
from orchestration.delivery.messages.mail_table import MailTable
from orchestration.delivery.messages.smtp import Smtp
from orchestration.delivery.messages.web import Telegram
from orchestration.delivery.orders.backend import Backend, open_backend
from orchestration.delivery.orders.reprocessing import reprocess
from orchestration.delivery.webhooks import backlog
from orchestration.delivery.webhooks.fitting import source_problems
from orchestration.delivery.webhooks.source import JOB, Source
from orchestration.outbox.messages import (
    HOW_TO_SET,
    alert_channels,
    channels_that_are_set,
    unsendable,
)
from orchestration.settings import Settings
from orchestration.settings.credentials import signing_key
from orchestration.settings.durations import format_duration

_URLS = ("slack_webhook_url", "ticket_webhook_url", "customer_webhook_url", "heartbeat_url")
_SECRET_BYTES = range(24, 65)


def sweep_findings(database: Database, settings: Settings) -> Iterator[Problem | str]:
    with database.transaction() as tx:
        source = Source.find(tx, settings)
        problems = source_problems(tx, source)
        yield from problems
        if has_error(problems):
            return
        if others := backlog.retried_by_others(tx, source):
            problem = f"Something else retried {others} of these rows in the last day"
            yield Problem(problem, "stop the old job first, or rows are sent twice", "warning")
        if not settings.is_live(JOB):
            yield _first_sweep(tx, source)
            yield settings.how_to_go_live(JOB)


def _signing_problems(settings: Settings) -> Iterator[Problem]:
    make_one = "whsec_ and then the output of `openssl rand -base64 32`"
    own = {name: each.signing_secrets for name, each in settings.dispatch.targets.items()}
    secrets = {"UPKEEP_SIGNING_SECRETS": settings.signing_secrets}
    secrets |= {f"dispatch.targets.{name}.signing_secrets": each for name, each in own.items()}
    for setting, given in secrets.items():
        if any(len(signing_key(secret)) not in _SECRET_BYTES for secret in given):
            text = f"A secret in {setting} is not 24 to 64 bytes long, as Standard Webhooks asks"
            yield Problem(text, f"add a new one first: {make_one}", "warning")
    others = (
        settings.ticket_webhook_url,
        settings.customer_webhook_url,
        settings.order_restart_url,
    )
    has_own_form = (
        settings.dispatch.signature or "signing_secret" in settings.tables.dispatch_errors.columns
    )
    dispatches_are_unsigned = settings.job(JOB).enabled and not has_own_form
    if not settings.signing_secrets and (dispatches_are_unsigned or any(others)):
        but = ", except to targets with secrets of their own" if any(own.values()) else ""
        text = f"Webhooks go out unsigned{but}, so a receiver cannot tell them from forged ones"
        yield Problem(text, f"set UPKEEP_SIGNING_SECRETS to {make_one}", "warning")


def _first_sweep(tx: Transaction, source: Source) -> str:
    targets = backlog.preview(tx, source).by_target
    due, stale, spent = (
        sum(getattr(t, name) for t in targets) for name in ("due", "stale", "spent")
    )
    sent, dead = counted(due, "dispatch", "dispatches"), counted(spent, "dead letter")
    text = f"Its first run would send {sent} and make {dead}."
    if stale:
        text += f" Over a day old: {stale:,}; dispatch.max_age holds such rows back."
    return text


def order_findings(database: Database, settings: Settings) -> Iterator[Problem | str]:
    job = "reprocess_orders"
    settings.require_enabled(job)
    actor = Actor(job)
    with open_backend(database, settings, actor) as backend:
        yield from _order_problems(backend)
        if not settings.is_live(job):
            results = Counter(each.result for each in reprocess(backend, dry_run=True))
            yield (
                f"Its first run would restart {counted(results['restarted'], 'order')} and move "
                f"{results['movedToDlq']} to the dead letter queue."
            )
            yield settings.how_to_go_live(job)


def channel_problems(database: Database, settings: Settings) -> Iterator[Problem]:
    if not alert_channels(settings):
        fix = "set UPKEEP_SLACK_WEBHOOK_URL, or UPKEEP_TELEGRAM_TOKEN and UPKEEP_TELEGRAM_CHAT_ID"
        yield Problem("Alerts have no channel, and show only in the console", fix, "warning")
    yield from _unsendable_problems(database, settings)
    yield from _signing_problems(settings)
    for name in _URLS:
        if url := getattr(settings, name):
            yield from _answers(f"UPKEEP_{name.upper()}", partial(_connect, url))
    if settings.telegram_token:
        with closing(Telegram(settings, settings.telegram_token)) as telegram:
            yield from _answers("UPKEEP_TELEGRAM_TOKEN and its chat id", telegram.find_chat)
    if settings.outbox.mail == "table":
        with database.transaction() as tx:
            yield from MailTable(settings, database).problems(tx)
    elif settings.smtp_url and settings.outbox.mail == "smtp":
        with closing(Smtp(settings, settings.smtp_url)) as smtp:
            yield from _answers("UPKEEP_SMTP_URL", smtp.connect)


def _unsendable_problems(database: Database, settings: Settings) -> Iterator[Problem]:
    period = format_duration(settings.outbox.pausing.give_up_after)
    fate = f"waits for {period}, and then becomes a dead letter"
    if settings.outbox.mail == "log":
        yield Problem("Mail is logged, and never sent", 'remove outbox.mail = "log"', "warning")
    elif "mail" not in channels_that_are_set(settings):
        yield Problem(f"Mail has no channel. Each {fate}", HOW_TO_SET["mail"], "warning")
    elif not settings.manager_email:
        text = f"Mail to the manager has no recipient. Each {fate}"
        yield Problem(text, "set UPKEEP_MANAGER_EMAIL", "warning")
    # Trouble with the database has its own note.
    with suppress(psycopg.Error), database.transaction(read_only=True) as tx:
        for each in unsendable(tx, settings):
            waiting = counted(each.count, f"{each.channel} message")
            yield Problem(f"Waiting for a {each.lacks}: {waiting}", each.fix, "warning")


def _order_problems(backend: Backend) -> Iterator[Problem]:
    settings, workflows = backend.settings, backend.workflows
    total = backend.service.eligible(1, 1000, ()).total
    if settings.order_service_url and not settings.orders.failure_statuses:
        text = "Asked for no status, the order service may list only some kinds of failure"
        yield Problem(text, "name each kind to restart in orders.failure_statuses", "warning")
    if workflows is None:
        if not (total or settings.order_service_url):
            raise NotApplicableError("no order service, no way to start workflows, no failed order")
        fix = "set UPKEEP_TEMPORAL_ADDRESS or UPKEEP_ORDER_RESTART_URL"
        yield Problem("There is no way to start a workflow", fix)
    elif settings.order_restart_url:
        yield from _answers(
            "UPKEEP_ORDER_RESTART_URL", partial(_connect, settings.order_restart_url)
        )
    else:
        yield from _answers("UPKEEP_TEMPORAL_ADDRESS", workflows.require_ready)


def _answers(setting: str, ask: Callable[[], object]) -> Iterator[Problem]:
    try:
        ask()
    except UpkeepError as error:
        yield Problem(f"Unreachable: {error}", f"check {setting}")


def _connect(url: SecretStr) -> None:
    parts = urlsplit(url.get_secret_value())
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        socket.create_connection((parts.hostname, port), timeout=5).close()
    except OSError as error:
        raise ServiceError(f"no connection ({type(error).__name__})") from None
