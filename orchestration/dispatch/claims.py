"""Takes rows from the queue, and makes dead letters of those that must not be sent."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from orchestration.audit import Actor
from orchestration.database import Queries, Transaction
from orchestration.dead_letters.entries import NewEntry
from orchestration.dispatch.addresses import objection_to, receiver_for
from orchestration.dispatch.dead import dead_letter, new_entry, too_old
from orchestration.dispatch.model import Dispatch, DueRow, Tally
from orchestration.dispatch.pausing import Pauses, Pick
from orchestration.dispatch.source import Source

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
class _SpecialCases:
    probes: bool
    crashes: bool


@dataclass(frozen=True)
class Claimed:
    dispatches: list[Dispatch]
    picked: list[str]  # one receiver for each row taken from the queue, sendable or not
    tally: Tally


def claim(
    tx: Transaction,
    source: Source,
    actor: Actor,
    wants: Sequence[Want],
    unfinished: list[str],
    most: int | None,
) -> Claimed:
    if not wants:
        return Claimed([], [], Tally())
    mine = {
        "receivers": [want.receiver for want in wants],
        "unfinished": unfinished,
        "alone_after": _SENT_ALONE_AFTER,
    }
    there_are = tx.fetch_one(_SpecialCases, SWEEP.special_cases, alone_after=_SENT_ALONE_AFTER)
    due_probes = tx.fetch(Pick, SWEEP.pick_probes, **mine) if there_are.probes else []
    probes = {row.dispatch_id: row for row in due_probes}
    as_json = json.dumps([vars(want) for want in wants if want.room])
    picks = [
        *probes.values(),
        *(tx.fetch(Pick, SWEEP.pick_after_crashes, **mine) if there_are.crashes else []),
        *tx.fetch(Pick, SWEEP.pick, wants=as_json, **mine),
    ][:most]
    ids = [pick.dispatch_id for pick in picks]
    due = tx.fetch(DueRow, source.query(SQL.read), ids=ids, inline=INLINE_BYTES)
    rows = {row.id: row for row in due}
    dispatches, entries, outdated = [], [], []
    for pick in picks:
        row = rows.get(pick.dispatch_id)
        if not row or (receiver_for(row.origin), row.target) != (pick.receiver, pick.target):
            outdated.append(pick.dispatch_id)
        elif dead := _objection(row, pick.receiver, source):
            entries.append(dead)
        else:
            dispatches.append(Dispatch(row, pick.receiver, is_probe=row.id in probes))
            if row.id in probes:
                Pauses(source, actor).note_probe(tx, pick)
    if outdated:
        tx.run(SQL.dequeue, ids=outdated)
    tally = dead_letter(tx, source, actor, entries)
    return Claimed(dispatches, [pick.receiver for pick in picks], tally)


def _objection(row: DueRow, receiver: str, source: Source) -> NewEntry | None:
    settings = source.settings.dispatch
    if row.too_old:
        return too_old(row)
    if objection := objection_to(receiver, settings.allowed_hosts):
        return new_entry(row, "unusable_url", objection)
    if row.size > settings.max_body_bytes:
        return new_entry(row, "too_large", f"{row.size} bytes are over dispatch.max_body_bytes")
    if row.crashes >= _MOST_CRASHES:
        return new_entry(row, "kills_worker", f"{row.crashes} sweeps died while sending this row")
    return None
