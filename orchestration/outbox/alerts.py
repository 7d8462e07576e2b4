"""Alerts for operators, and the memory that keeps a lasting trouble from repeating them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from orchestration.audit import Actor
from orchestration.common.redaction import one_line
from orchestration.database import Queries, Transaction
from orchestration.outbox.messages import Channel, Message, alert_channels, conditions, queue
from orchestration.settings import Settings

SQL = Queries(__file__)


@dataclass(frozen=True)
class Alert:
    headline: str
    facts: Mapping[str, object] = field(default_factory=dict)
    advice: str = ""
    command: str = "upkeep status"

    @property
    def kind(self) -> str:
        return self.headline.lower().replace(" ", "_")

    @property
    def page(self) -> str:
        """Where the console shows what the alert is about."""
        if "Entry" in self.facts:
            return f"/dead-letters/{self.facts['Entry']}"
        if "Check" in self.facts:
            return f"/checks#{self.facts['Check']}"
        return "/targets" if "Target" in self.facts else "/"

    def lines(self) -> list[str]:
        return [f"{name}: {one_line(value)[:500]}" for name, value in self.facts.items()]

    def text(self, settings: Settings, actor: Actor) -> str:
        run = actor.run_id and f"Run: {settings.run_url(actor.run_id)}"
        console = settings.console.url and f"Console: {settings.console.link(self.page)}"
        parts = [self.headline, *self.lines(), self.advice, run, console, f"Next: {self.command}"]
        return "\n".join(filter(None, parts))


@dataclass(frozen=True)
class UnsentAlert:
    """An alert without a channel. It has only ids and Upkeep's words, so any role may read it."""

    subject: str
    summary: str
    created_at: datetime


def queue_alerts(
    tx: Transaction, settings: Settings, actor: Actor, alerts: Sequence[Alert]
) -> None:
    channels: list[Channel] = alert_channels(settings) or ["none"]
    messages = [
        Message(
            channel,
            alert.kind,
            alert.text(settings, actor),
            subject=alert.headline,
            summary=" | ".join(alert.lines()),
        )
        for alert in alerts
        for channel in channels
    ]
    queue(tx, messages)


def unsent_alerts(
    tx: Transaction,
    settings: Settings,
    limit: int,
    offset: int = 0,
    within: timedelta | None = None,
) -> list[UnsentAlert]:
    """Newest first."""
    query = SQL.unsent_alerts.format(**conditions(settings))
    return tx.fetch(UnsentAlert, query, limit=limit, offset=offset, within=within)


def begin_trouble(tx: Transaction, name: str, remind_after: timedelta | None = None) -> bool:
    """Note that something is wrong. True if that is news, or time for a reminder."""
    return bool(tx.run(SQL.begin_trouble, name=name, remind_after=remind_after))


def end_trouble(tx: Transaction, name: str) -> bool:
    """Note that something is well. True if it was not."""
    return bool(tx.run(SQL.end_trouble, name=name))


def was_announced(tx: Transaction, name: str, within: timedelta) -> bool:
    return bool(tx.value(SQL.announced_within, name=name, period=within))
