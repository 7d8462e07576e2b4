"""Writes down what became of a person's live rows: on the receipt, and in the audit trail."""

from collections.abc import Callable, Mapping
from uuid import UUID

from orchestration.audit import record
from orchestration.audit.actions import Action
from orchestration.audit.events import Event, publish
from orchestration.audit.masking import in_order, spellings
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.walk import Rows, by_label
from orchestration.database import Transaction
from orchestration.privacy.candidates import SET_ASIDE
from orchestration.privacy.erasing import ErasedRows
from orchestration.privacy.receipts import (
    APART_FROM_MENTIONS,
    LEFT_AS_SHARED,
    Line,
    Receipt,
    lines_of,
    reference,
    refusal_of,
)
from orchestration.privacy.scope import Scope

_SCRUBBED = "scrubbed: "


def fill_in_receipt(
    tx: Transaction,
    scope: Scope,
    entries: Mapping[str, MapEntry],
    receipt: Receipt,
    result: ErasedRows,
    undecided: Rows,
    set_aside: Rows,
) -> None:
    walk = result.walk

    def lines(rows: Mapping[str, set[str]], note: Callable[[MapEntry], str | None]) -> list[Line]:
        return [
            line
            for label, entry in entries.items()
            if (text := note(entry)) is not None
            for line in lines_of(tx, scope.settings, entry, rows.get(label, ()), text)
        ]

    def is_scrubbed_again(earlier: Line) -> bool:
        keys = walk.rows.get(earlier.table, set())
        if not (keys and earlier.note.startswith(_SCRUBBED) and len(keys) >= earlier.rows):
            return False
        return {*earlier.keys} <= {*spellings(scope.settings, keys)}

    lost = result.lost_hold
    why = (
        f"waits for hold {lost.id}, which has lost its row: {lost.cause}"
        if lost
        else "waits for a legal hold"
    )
    # Rows that stay anyway must not be promised to go, unless a retry has to start from them.
    stay = {
        k
        for k, e in entries.items()
        if e.on_erasure == "keep" and not (e.is_person or e.identifiers)
    }
    receipt.held = lines(result.held, lambda entry: None if entry.label in stay else why)
    _add_new(
        receipt.kept, lines({k: result.held[k] for k in stay}, lambda entry: entry.keep_reason)
    )
    receipt.refused = lines(result.starts or walk.rows, lambda _: result.refusal)
    undecided = {k: keys - walk.rows[k] - result.held[k] for k, keys in undecided.items()}
    receipt.undecided = lines(
        undecided, lambda _: "may be newer than the request, or somebody else's"
    )
    if result.refusal:
        receipt.refused = refusal_of(receipt.refused, result.refusal)
        return
    for line in (erased := lines(walk.rows, _what_was_done)):
        line.rows = result.sizes.get(line.table, line.rows)
    receipt.erased = [line for line in receipt.erased if not is_scrubbed_again(line)]
    _add_new(receipt.erased, erased)
    _add_new(receipt.kept, lines(walk.rows, lambda entry: entry.keep_reason))
    for link, keys in result.cleared.items():
        note = f"pointed at the person; emptied: {', '.join(link.clears)}"
        _add_new(receipt.erased, lines_of(tx, scope.settings, entries[link.member], keys, note))
    shared = {k: keys - set_aside.get(k, set()) for k, keys in walk.shared.items()}
    _add_new(receipt.shared, lines(shared, note_on_shared))
    _add_new(receipt.shared, lines(set_aside, lambda _: SET_ASIDE))
    receipt.finished_tables = [
        k
        for k, e in entries.items()
        if (e.identifiers or e.is_person) and not (result.held.get(k) or undecided.get(k))
    ]
    if not receipt.held and (result.starts or not receipt.erased_at):
        receipt.erased_at = tx.now()


def put_on_record(
    tx: Transaction,
    scope: Scope,
    entries: Mapping[str, MapEntry],
    request: UUID,
    result: ErasedRows,
) -> None:
    done = {} if result.refusal else result.walk.rows
    along = {k: done[k] - result.starts.get(k, set()) for k in done if _what_was_done(entries[k])}
    cleared = by_label((link.member, key) for link, keys in result.cleared.items() for key in keys)
    kept = {k: keys for k, keys in done.items() if entries[k].on_erasure == "keep"}
    starts = {k: keys for k, keys in result.starts.items() if k not in kept}
    by_action: dict[Action, Mapping[str, set[str]]] = {
        "erasure_refused" if result.refusal else "erased": starts,
        "kept": kept,
        "erasure_waits": result.held_starts,
        "erased_along": along,
        "reference_cleared": cleared,
    }
    for action, rows in by_action.items():
        for label, keys in rows.items():
            if keys:
                mask = mask_of(tx, scope.settings, entries[label].table)
                details = {"erasures": [request]}
                record(tx, scope.actor, action, table=mask, keys=in_order(keys), details=details)


def note_on_shared(entry: MapEntry | None) -> str:
    return LEFT_AS_SHARED + APART_FROM_MENTIONS * bool(entry and entry.mentions)


def announce(tx: Transaction, request: UUID, result: ErasedRows) -> None:
    """The event has neither the identifier nor a key."""
    if not result.refusal and any(result.sizes.values()):
        facts = {"reference": reference(request), "rows": result.sizes, "erasedAt": tx.now()}
        publish(tx, [Event("PersonErased", facts)])


def _add_new(lines: list[Line], more: list[Line]) -> None:
    """A retry may come by the same rows again."""
    tables = {line.table for line in more}
    known = [line for line in lines if line.table in tables]
    lines += [line for line in more if line not in known]


def _what_was_done(entry: MapEntry) -> str | None:
    if entry.on_erasure == "delete":
        return "deleted"
    fields = dict.fromkeys([*entry.identifier_fields, *entry.personal])
    return _SCRUBBED + ", ".join(fields) if entry.on_erasure == "scrub" and fields else None
