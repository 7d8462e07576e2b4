"""Asks other systems, and people, to erase what they have, and keeps their confirmations."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID, uuid5

from orchestration.audit import record
from orchestration.common.errors import ConflictError, NotFoundError
from orchestration.data_map.archives.files import ArchivedRow
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.values import archived_values
from orchestration.data_map.change_problems import field_problems
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.field_values import read_values
from orchestration.data_map.walk import Rows
from orchestration.database import Queries, Table, Transaction
from orchestration.database.problems import Problem
from orchestration.outbox import Message, queue
from orchestration.outbox.messages import RECIPIENT
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.receipts import RecipientState, reference
from orchestration.privacy.scope import Scope
from orchestration.settings import Settings

SQL = Queries(__file__, "recipients.sql")
TOKEN_PREFIX = "upc_"
CONFIRM_PATH = "/confirmations"
_REGISTER = "upkeep.requests"

ValuesToSend = dict[str, set[str]]  # by place, as `send` names it


@dataclass(frozen=True)
class Asked:
    request: UUID
    recipient: str


def sending_problems(tx: Transaction, settings: Settings, data_map: DataMap) -> Iterator[Problem]:
    for place, entry, field in _places(settings, data_map):
        fix = "correct `send` under [recipients]"
        if entry and entry.label in data_map.of_people:
            yield from field_problems(tx, entry.table, [field], fix)
        else:
            yield Problem(f"No request reaches {place}, so no recipient would get it", fix)


def live_values(tx: Transaction, settings: Settings, data_map: DataMap, rows: Rows) -> ValuesToSend:
    return {
        place: {*read_values(tx, entry, field, entry.table.row_key, keys)}
        for place, entry, field in _places(settings, data_map)
        if entry and (keys := rows.get(entry.label))
    }


def values_in_archives(
    settings: Settings, data_map: DataMap, rows: Iterable[tuple[ArchivedTable, ArchivedRow]]
) -> ValuesToSend:
    found, places = defaultdict[str, set[str]](set), [*_places(settings, data_map)]
    for table, row in rows:
        for place, entry, field in places:
            if entry and entry.label == table.label:
                found[place] |= {*archived_values(table, field, [row])}
    return found


def sending_tables(settings: Settings, data_map: DataMap) -> set[str]:
    return {entry.label for _, entry, _ in _places(settings, data_map) if entry}


def ask(
    tx: Transaction,
    scope: Scope,
    matcher: Matcher,
    request: UUID,
    values: ValuesToSend,
    *,
    is_held: bool,
) -> None:
    """A recipient gets the values that are new to it. If it takes no values, it waits for holds."""
    asked = dict(tx.tuples(SQL.sent, request=request))
    for name, recipient in scope.settings.recipients.items():
        new = {
            digest: (place, value)
            for place in recipient.send
            for value in sorted(values.get(place, ()))
            if (digest := matcher.fingerprint(request, f"sent:{place} {value}")[:16])
            not in asked.get(name, ())
        }
        if not new and (is_held or name in asked):
            continue
        # A repeat after a restore has the same id and token, so that the recipient can tell.
        key = uuid5(request, " ".join([name, *new]))
        token = TOKEN_PREFIX + matcher.fingerprint(request, f"confirmation:{key}")
        state = (
            "task" if recipient.manual else "waiting" if new or not recipient.send else "not needed"
        )
        row = {"id": key, "request": request, "recipient": name, "state": state, "sent": [*new]}
        tx.run(SQL.add, **row, token_hash=_hash(token))
        if state == "waiting":
            body = _body(scope.settings, Asked(request, name), new.values(), token, tx.now())
            about = {"about_table": _REGISTER, "about_key": reference(request)}
            queue(tx, [Message(RECIPIENT + name, "erasure", body, message_id=str(key), **about)])
        if state != "not needed":
            record(
                tx, scope.actor, "recipient_asked", details={"erasure": request, "recipient": name}
            )


def asked_with(tx: Transaction, token: str) -> tuple[Asked, UUID]:
    """The request and recipient that a token stands for, and the message that carried it."""
    if not (found := tx.tuples(SQL.with_token, token_hash=_hash(token))):
        raise NotFoundError("no erasure was sent with this token")
    request, recipient, message = found[0]
    return Asked(request, recipient), message


def confirm(tx: Transaction, asked: Asked, by: str, message: UUID | None = None) -> None:
    """Lock the request first. A second confirmation changes nothing."""
    known = [each.recipient for each in confirmations(tx, asked.request)]
    if asked.recipient not in known:
        others = f"; it has asked {', '.join(known)}" if known else ""
        raise ConflictError(f"{reference(asked.request)} has not asked that recipient{others}")
    tx.run(SQL.confirm, **vars(asked), by=by, id=message)


def confirmations(tx: Transaction, request: UUID) -> list[RecipientState]:
    """Each recipient's state, by the message that is furthest from being confirmed."""
    return tx.fetch(RecipientState, SQL.states, request=request)


def forget_confirmed_values(tx: Transaction, request: UUID) -> list[str]:
    """Return the ids of the messages that no longer need to be sent."""
    return tx.column(SQL.forget_values, request=request, reference=reference(request))


def _places(settings: Settings, data_map: DataMap) -> Iterator[tuple[str, MapEntry | None, str]]:
    """Each place in `send`, with entry and field. A further person's column is that person's."""
    by_name = {"leads": Table.reference(settings, "leads").label}
    by_name |= {entry.name: label for label, entry in data_map.entries.items() if entry.name}
    for place in dict.fromkeys(k for each in settings.recipients.values() for k in each.send):
        name, _, field = place.partition(".")
        entries = data_map.people_in(by_name.get(name, name))
        theirs = [each for each in entries if each.person and field in each.own_fields]
        yield place, next(iter([*theirs, *entries]), None), field


def _body(
    settings: Settings, asked: Asked, values: Iterable[tuple[str, str]], token: str, now: datetime
) -> str:
    by_place: dict[str, list[str]] = {
        place: [] for place in settings.recipients[asked.recipient].send
    }
    for place, value in values:
        by_place[place].append(value)
    url = settings.console.url and settings.console.url + CONFIRM_PATH
    data = {
        "reference": reference(asked.request),
        "recipient": asked.recipient,
        "values": by_place,
        "confirmation": {"url": url, "token": token},
    }
    return json.dumps({"type": "erasure.requested", "timestamp": now.isoformat(), "data": data})


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
