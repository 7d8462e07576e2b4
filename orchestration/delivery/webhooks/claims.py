"""Takes rows from the queue, and makes dead letters of those that must not be sent."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pydantic import SecretStr

from orchestration.audit import Actor
from orchestration.database import Queries, Transaction
from orchestration.delivery.dead_letters.entries import NewDeadLetter
from orchestration.delivery.webhooks.addresses import objection_to, receiver_for
from orchestration.delivery.webhooks.dead import dead_letter, new_entry, too_old
from orchestration.delivery.webhooks.model import Dispatch, DueDispatch, Route, Tally
from orchestration.delivery.webhooks.source import Source
from orchestration.settings.credentials import is_signing_secret

SQL = Queries(__file__)
SWEEP = Queries(__file__, "sweep.sql")

# Of the rows that two sweeps died with, a sweep claims one at a time,
# so only the row that really kills it collects further crashes.
_SENT_ALONE_AFTER = 2
_MOST_CRASHES = 5
# Larger payloads are read just before they are sent, which bounds the memory for waiting rows.
INLINE_BYTES = 16_000


@dataclass(frozen=True)
class Want:
    receiver: str
    targets: list[str]
    room: int


@dataclass(frozen=True)
class Claimed:
    dispatches: list[Dispatch] = field(default_factory=list)
    # One receiver for each row taken from the queue, sendable or not.
    picked: list[str] = field(default_factory=list)
    paused: set[Route] = field(default_factory=set)
    tally: Tally = field(default_factory=Tally)


@dataclass(frozen=True)
class _Pause:
    receiver: str
    target: str
    probing: str | None  # none is due, or "oldest", "newest", "random", or "each" before giving up


def claim(
    tx: Transaction,
    source: Source,
    actor: Actor,
    wants: Sequence[Want],
    unfinished: Sequence[Dispatch],
    most: int | None,
) -> Claimed:
    if not wants:
        return Claimed()
    pauses = tx.fetch(
        _Pause,
        SWEEP.pauses,
        receivers=[want.receiver for want in wants],
        wants=json.dumps([vars(want) for want in wants]),
        give_up_after=source.settings.dispatch.pausing.give_up_after,
    )
    paused = {(each.receiver, each.target) for each in pauses}
    picks = _pick(tx, wants, pauses, unfinished)[:most]
    due = tx.fetch(
        DueDispatch, source.query(SQL.read), ids=[p[0] for p in picks], inline=INLINE_BYTES
    )
    rows = {row.id: row for row in due}
    dispatches, entries, outdated = [], [], []
    for key, receiver, target in picks:
        row = rows.get(key)
        if not row or row.target != target or receiver_for(row.origin) != receiver:
            outdated.append(key)
        elif entry := _objection(row, receiver, source):
            entries.append(entry)
        else:
            dispatches.append(Dispatch(row, receiver, is_probe=(receiver, target) in paused))
    if outdated:
        tx.run(SQL.dequeue, ids=outdated)
    tally = dead_letter(tx, source, actor, entries)
    return Claimed(dispatches, [receiver for _, receiver, _ in picks], paused, tally)


def _pick(
    tx: Transaction, wants: Sequence[Want], pauses: list[_Pause], unfinished: Sequence[Dispatch]
) -> list[tuple[str, str, str]]:
    """Each row's id, receiver and target."""
    closed = {(each.receiver, each.target) for each in pauses if each.probing != "each"}
    # A probe waits for the requests that began before the pause, so that they count as part of it.
    unprobed = {(p.receiver, p.target) for p in pauses if not p.probing}
    unprobed |= {dispatch.route for dispatch in unfinished} if pauses else set()
    probes = [
        probe
        for pause in pauses
        if (pause.receiver, pause.target) in closed - unprobed
        for probe in tx.tuples(
            SWEEP.pick_oldest if pause.probing == "oldest" else SWEEP.pick_sample, **vars(pause)
        )
    ]
    open_wants = [
        replace(
            want, targets=[name for name in want.targets if (want.receiver, name) not in closed]
        )
        for want in wants
        if want.room
    ]
    given = {
        "wants": json.dumps([vars(want) for want in open_wants]),
        "unfinished": [dispatch.row.id for dispatch in unfinished],
        "alone_after": _SENT_ALONE_AFTER,
    }
    has_crashed = tx.value(SWEEP.has_crashed, alone_after=_SENT_ALONE_AFTER)
    alone = tx.tuples(SWEEP.pick_after_crashes, **given) if has_crashed else []
    return [*probes, *alone, *tx.tuples(SWEEP.pick, **given)]


def _objection(row: DueDispatch, receiver: str, source: Source) -> NewDeadLetter | None:
    settings = source.settings.dispatch
    if row.too_old:
        return too_old(row)
    if row.is_garbled:
        return new_entry(row, "not_utf8", "its URL, event type or payload is not UTF-8 text")
    if not row.url and not row.origin:
        return new_entry(row, "unusable_url", "it has no URL, and its target has no `url` either")
    if objection := objection_to(receiver, settings.allowed_hosts):
        return new_entry(row, "unusable_url", objection)
    if source.table.has("payload") and row.payload is None and not row.size:
        return new_entry(row, "no_payload", "its payload is NULL")
    needs_standard_secret = row.secret and not settings.signature_for(row.target)
    if needs_standard_secret and not is_signing_secret(SecretStr(row.secret or "")):
        why = "its secret is not whsec_ and base64; for another form, set [dispatch.signature]"
        return new_entry(row, "unusable_secret", why)
    if row.size > settings.max_body_bytes:
        return new_entry(row, "too_large", f"{row.size} bytes are over dispatch.max_body_bytes")
    if row.crashes >= _MOST_CRASHES:
        return new_entry(row, "kills_worker", f"{row.crashes} sweeps died while sending this row")
    return None
