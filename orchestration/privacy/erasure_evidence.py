"""Writes down what became of a person's live rows: on the receipt, and in the audit trail."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from uuid import UUID

from orchestration.audit import record
from orchestration.audit.masking import in_order
from orchestration.data_map.entries import Entry
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.walk import Rows
from orchestration.database import Transaction
from orchestration.privacy.erasing import Result
from orchestration.privacy.receipts import Line, Receipt
from orchestration.privacy.scope import Scope


def fill_in_receipt(
    tx: Transaction,
    scope: Scope,
    entries: Mapping[str, Entry],
    receipt: Receipt,
    result: Result,
    undecided: Rows,
) -> None:
    walk = result.walk

    def lines(rows: Mapping[str, set[str]], note: Callable[[Entry], str | None]) -> list[Line]:
        chosen = ((entry, note(entry)) for label, entry in entries.items() if rows.get(label))
        return [
            Line.of(mask_of(tx, scope.settings, entry.table), rows[entry.label], text)
            for entry, text in chosen
            if text is not None
        ]

    receipt.held = lines(result.held, lambda _: "waits for a legal hold")
    receipt.refused = lines(result.starts or walk.rows, lambda _: result.refusal)
    undecided = {k: keys - walk.rows[k] - result.held[k] for k, keys in undecided.items()}
    receipt.undecided = lines(
        undecided, lambda _: "may be newer than the request, or somebody else's"
    )
    if result.refusal:
        return
    for line in lines(walk.rows, _what_was_done):
        line.rows = result.sizes.get(line.table, line.rows)
        _add_new(receipt.erased, [line])
    _add_new(receipt.kept, lines(walk.rows, lambda entry: entry.keep_reason))
    _add_new(receipt.shared, lines(walk.shared, lambda _: "somebody else's too, and left as it is"))
    receipt.finished_tables = [
        k
        for k, e in entries.items()
        if e.identifiers and not (result.held.get(k) or undecided.get(k))
    ]
    if not receipt.held and (result.starts or not receipt.erased_at):
        receipt.erased_at = tx.now()


def put_on_record(
    tx: Transaction, scope: Scope, entries: Mapping[str, Entry], request: UUID, result: Result
) -> dict[str, list[str]]:
    """Return the keys as the records show them, by action."""
    done = {} if result.refusal else result.walk.rows
    by_action: dict[str, Mapping[str, set[str]]] = {
        "erasure_refused" if result.refusal else "erased": result.starts,
        "erasure_waits": result.held_starts,
        "erased_along": {
            k: done[k] - result.starts.get(k, set()) for k in done if _what_was_done(entries[k])
        },
    }
    named = defaultdict[str, list[str]](list)
    for action, rows in by_action.items():
        for label, keys in rows.items():
            if keys:
                mask = mask_of(tx, scope.settings, entries[label].table)
                named[action] += mask.in_order(keys)
                details = {"erasures": [request]}
                record(tx, scope.actor, action, table=mask, keys=in_order(keys), details=details)
    return named


def _add_new(lines: list[Line], more: list[Line]) -> None:
    """A retry may come by the same rows again."""
    lines += [line for line in more if line not in lines]


def _what_was_done(entry: Entry) -> str | None:
    if entry.on_erasure == "delete":
        return "deleted"
    fields = dict.fromkeys([*entry.identifier_fields, *entry.personal])
    return f"scrubbed: {', '.join(fields)}" if entry.on_erasure == "scrub" and fields else None
