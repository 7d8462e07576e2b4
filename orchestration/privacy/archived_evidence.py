"""Writes down what a request did and found in the archives: on the receipt, and in the trail."""

from collections import defaultdict
from uuid import UUID

from orchestration.audit import Actor, record
from orchestration.audit.masking import in_order
from orchestration.data_map.entries import MapEntry
from orchestration.database import Transaction
from orchestration.privacy import register
from orchestration.privacy.erasure_evidence import note_on_shared
from orchestration.privacy.file_eraser import ArchivedOutcome, Findings, Place
from orchestration.privacy.receipts import ARCHIVED, LEFT_AS_SHARED, Line, Receipt
from orchestration.privacy.verdict.leftovers import (
    IN_KEPT_TABLE,
    POINTS,
    REFERS,
    SHARED,
    UNCLASSED,
    must_say_so,
)

_NOTES: dict[ArchivedOutcome, str] = {
    "erased": "in the archive",
    "kept": "in the archive",
    "shared": LEFT_AS_SHARED,
    "held": "waits for a legal hold",
    "undecided": "may be somebody else's, or newer than the request",
    "copy": "names the person",
    "referring": REFERS,
    "points": POINTS,
    "unclassed": UNCLASSED,
    "unknown column": "the table has no such column today, so it may be a personal one, renamed",
}
_PARTS = ("erased", "kept", "shared", "held", "undecided", "referring")


def add_to_receipt(receipt: Receipt, entry: MapEntry | None, place: Place, keys: set[str]) -> bool:
    """Return whether the line is new. A retry may come by the same rows again."""
    outcome, table, note = place.outcome, place.table + ARCHIVED, _NOTES[place.outcome]
    if outcome == "shared" and entry and must_say_so(entry) and entry.has_data:
        receipt.not_reached.append(Line.of_shown(table, keys, SHARED))
    if outcome == "shared":
        note = note_on_shared(entry)
    if entry and entry.keep_reason and outcome in ("kept", "copy"):
        note = entry.keep_reason if outcome == "kept" else note + IN_KEPT_TABLE
    lines: list[Line] = getattr(receipt, outcome if outcome in _PARTS else "not_reached")
    line = Line.of_shown(place.table if outcome == "erased" else table, keys, note, place.column)
    if is_new := line not in lines:
        lines.append(line)
    return is_new


def put_kept_on_record(
    tx: Transaction, actor: Actor, request: UUID, place: Place, keys: set[str]
) -> None:
    details = {"erasures": [request], "archived": True}
    record(tx, actor, "kept", table=place.table, keys=in_order(keys), details=details)


def put_erased_on_record(tx: Transaction, actor: Actor, findings: Findings) -> None:
    """The receipt gets its lines at once, since no later pass can find the erased rows again."""
    for request, places in findings.keys.items():
        erased = {place: keys for place, keys in places.items() if place.outcome == "erased"}
        by_table, details = defaultdict[str, set[str]](set), {"erasures": [request]}
        for place, keys in erased.items():
            by_table[place.table] |= keys
        for table, keys in by_table.items():
            record(
                tx, actor, "erased_in_archive", table=table, keys=in_order(keys), details=details
            )
        if erased and (stored := register.locked_request(tx, request)) and not stored.completed_at:
            for place, keys in erased.items():
                add_to_receipt(stored.receipt, None, place, keys)
            register.store(tx, stored)
