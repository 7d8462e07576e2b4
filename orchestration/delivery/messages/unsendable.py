"""Messages that lack a channel or a recipient. They wait for one, but not for ever."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import psycopg

from orchestration.audit import Actor
from orchestration.database import Database, Queries, Query, Table, Transaction
from orchestration.database.queries import Template
from orchestration.delivery.dead_letters.entries import open_entries
from orchestration.delivery.messages.report import DeliveryReport, record_messages
from orchestration.delivery.messages.sending import WaitingMessage
from orchestration.outbox import Alert, queue_alerts
from orchestration.outbox.messages import (
    TABLE,
    Lack,
    Unsendable,
    alert_channels,
    conditions,
    recipient_id_of_user,
)
from orchestration.settings import Settings
from orchestration.settings.durations import format_duration

SQL = Queries(__file__, "unsendable.sql")
_BATCH = 1000


@dataclass(frozen=True)
class _Unaddressed:
    id: int
    recipient_id: str | None
    about_table: str | None
    about_key: str


@dataclass(frozen=True)
class _Address:
    id: int  # of the mail
    recipient_id: str
    recipient: str


@dataclass(frozen=True)
class _GivenUp(WaitingMessage):
    status: str
    cause: Lack


def needs_a_run(tx: Transaction, settings: Settings) -> bool:
    """Whether one of them can go now, or has waited for long enough."""
    return bool(
        tx.value(
            _query(SQL.has_work, settings),
            give_up_after=settings.outbox.pausing.give_up_after,
            has_alert_channel=bool(alert_channels(settings)),
        )
        or _new_addresses(tx, settings)
    )


def review(database: Database, settings: Settings, actor: Actor, report: DeliveryReport) -> None:
    """Release the messages that now have what they lacked, and give up those whose time is over."""
    with database.transaction() as tx:
        if addresses := _new_addresses(tx, settings):
            tx.run(SQL.address, addresses=json.dumps([vars(each) for each in addresses]))
    while True:
        with database.transaction() as tx:
            given_up = _give_up(tx, settings, actor)
        report.counts.update((each.channel, each.status) for each in given_up)
        if len(given_up) < _BATCH:
            break
    if channels := alert_channels(settings):
        with database.transaction() as tx:
            tx.run(SQL.route_alerts, channels=channels)


def _give_up(tx: Transaction, settings: Settings, actor: Actor) -> list[_GivenUp]:
    """An alert is only marked as logged. Its dead letter would raise the next alert, endlessly."""
    wait = settings.outbox.pausing.give_up_after
    messages = tx.fetch(_GivenUp, _query(SQL.give_up, settings), give_up_after=wait, limit=_BATCH)
    for status in {each.status for each in messages}:
        record_messages(
            tx, settings, actor, status, [each.id for each in messages if each.status == status]
        )
    dead = sorted((each for each in messages if each.status == "dead"), key=lambda each: each.id)
    for (channel, cause), count in Counter((each.channel, each.cause) for each in dead).items():
        group = Unsendable(channel, cause, count)
        error = f"it had no {group.lacks} for {format_duration(wait)}; {group.fix}"
        alike = [each for each in dead if (each.channel, each.cause) == (channel, cause)]
        open_entries(tx, actor, "outbox", TABLE, [each.as_entry(cause, error) for each in alike])
        facts = {"Channel": channel, "Messages": count, "Error": error}
        command = f"upkeep dlq list --cause {cause}"
        alert = Alert("OUTBOX DEAD LETTER", facts, "A person must act.", command)
        queue_alerts(tx, settings, actor, [alert])
    return messages


def _new_addresses(tx: Transaction, settings: Settings) -> list[_Address]:
    mails = tx.fetch(_Unaddressed, SQL.unaddressed)
    to_manager = [mail for mail in mails if mail.recipient_id == "manager"]
    manager = settings.manager_email
    found = [_Address(mail.id, "manager", manager) for mail in to_manager] if manager else []
    leads = Table.reference(settings, "leads")
    others = [m for m in mails if m.about_table == leads.label and m.recipient_id != "manager"]
    partners = _partners(tx, settings, leads, [mail.about_key for mail in others]) if others else {}
    for mail in others:
        # A mail that greets one partner does not go to the lead's next one.
        if (partner := partners.get(mail.about_key)) and mail.recipient_id in (
            "nobody",
            partner[0],
        ):
            found.append(_Address(mail.id, *partner))
    return found


def _partners(
    tx: Transaction, settings: Settings, leads: Table, keys: list[str]
) -> dict[str, tuple[str, str]]:
    """By lead, its partner's id and address. Without such a table, the mails go on waiting."""
    query = SQL.partners.format(leads=leads.view(), users=Table.reference(settings, "users").view())
    with suppress(psycopg.ProgrammingError, psycopg.DataError), tx.savepoint():
        return {
            key: (recipient_id_of_user(settings, partner), address)
            for key, partner, address in tx.tuples(query, keys=keys)
        }
    return {}


def _query(template: Template, settings: Settings) -> Query:
    parts = conditions(settings)
    return template.format(has_waited_in_vain=SQL.has_waited_in_vain.format(**parts), **parts)
