"""Takes rows from the queue, and buries those that must not be sent."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from orchestration.audit import Actor
from orchestration.database import Queries, Row, Transaction
from orchestration.dead_letters.entries import NewEntry
from orchestration.dispatch.addresses import objection_to, receiver_for
from orchestration.dispatch.dead import bury, casualty, too_old
from orchestration.dispatch.model import Dispatch, Tally
from orchestration.dispatch.pausing import Pauses
from orchestration.dispatch.source import Source

SQL = Queries(__file__)
SWEEP = Queries(__file__, "sweep.sql")

# A row that two sweeps died with is a suspect. A sweep has one suspect at a time,
# so only the row that really kills it collects further crashes.
SUSPECT_AT = 2
GUILTY_AT = 5
# Larger payloads are read just before they are sent, which bounds the memory for waiting rows.
INLINE_BYTES = 16_000


@dataclass(frozen=True)
class Want:
    receiver: str
    targets: list[str]
    room: int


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
    in_hand: list[str],
    most: int | None,
) -> Claimed:
    if not wants:
        return Claimed([], [], Tally())
    mine = {
        "receivers": [want.receiver for want in wants],
        "in_hand": in_hand,
        "suspect_at": SUSPECT_AT,
    }
    there_are = tx.row(SWEEP.special_cases, suspect_at=SUSPECT_AT)
    due_probes = tx.rows(SWEEP.pick_probes, **mine) if there_are.probes else []
    probes = {row.dispatch_id: row for row in due_probes}
    as_json = json.dumps([vars(want) for want in wants if want.room])
    picks = [
        *probes.values(),
        *(tx.rows(SWEEP.pick_suspect, **mine) if there_are.suspects else []),
        *tx.rows(SWEEP.pick, wants=as_json, **mine),
    ][:most]
    ids = [pick.dispatch_id for pick in picks]
    rows = {row.id: row for row in tx.rows(source.query(SQL.read), ids=ids, inline=INLINE_BYTES)}
    dispatches, casualties, outdated = [], [], []
    for pick in picks:
        row = rows.get(pick.dispatch_id)
        if not row or (receiver_for(row.origin), row.target) != (pick.receiver, pick.target):
            outdated.append(pick.dispatch_id)
        elif dead := _objection(row, pick.receiver, source):
            casualties.append(dead)
        else:
            dispatches.append(Dispatch(row, pick.receiver, is_probe=row.id in probes))
            if row.id in probes:
                Pauses(source, actor).note_probe(tx, pick)
    if outdated:
        tx.run(SQL.dequeue, ids=outdated)
    tally = bury(tx, source, actor, casualties)
    return Claimed(dispatches, [pick.receiver for pick in picks], tally)


def _objection(row: Row, receiver: str, source: Source) -> NewEntry | None:
    settings = source.settings.dispatch
    if row.too_old:
        return too_old(row)
    if objection := objection_to(receiver, settings.allowed_hosts):
        return casualty(row, "unusable_url", objection)
    if (row.size or 0) > settings.max_body_bytes:
        return casualty(row, "too_large", f"{row.size} bytes are over dispatch.max_body_bytes")
    if row.crashes >= GUILTY_AT:
        return casualty(row, "kills_worker", f"{row.crashes} sweeps died while sending this row")
    return None
