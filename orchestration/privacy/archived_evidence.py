"""Writes down what a request did and found in the archives: on the receipt, and in the trail."""

from collections import defaultdict

from orchestration.audit import Actor, record
from orchestration.audit.masking import in_order
from orchestration.data_map.entries import MapEntry
from orchestration.database import Transaction
from orchestration.privacy import register
from orchestration.privacy.file_eraser import ArchivedOutcome, Findings, Place
from orchestration.privacy.receipts import ARCHIVED, Line, Receipt
from orchestration.privacy.verdict.leftovers import POINTS, REFERS, SHARED, UNCLASSED, must_say_so

_NOTES: dict[ArchivedOutcome, str] = {
    "erased": "in the archive",
    "kept": "in the archive",
    "shared": "somebody else's too, and left as it is",
    "held": "waits for a legal hold",
    "undecided": "may be somebody else's, or newer than the request",
    "copy": "names the person",
    "referring": REFERS,
    "points": POINTS,
    "unclassed": UNCLASSED,
    "unknown column": "the table has no such column today, so it may be a personal one, renamed",
}
_PARTS = ("erased", "kept", "shared", "held", "undecided", "referring")


def add_to_receipt(receipt: Receipt, entry: MapEntry | None, place: Place, keys: set[str]) -> None:
    outcome, table = place.outcome, place.table + ARCHIVED
    if outcome == "shared" and entry and must_say_so(entry) and entry.has_data:
        receipt.not_reached.append(Line.of_shown(table, keys, SHARED))
    lines: list[Line] = getattr(receipt, outcome if outcome in _PARTS else "not_reached")
    name = place.table if outcome in ("erased", "kept") else table
    if (line := Line.of_shown(name, keys, _NOTES[outcome], place.column)) not in lines:
        lines.append(line)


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
