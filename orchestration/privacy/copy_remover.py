"""Removes the stray copies that are Upkeep's own, or in a column under `mentions`."""

from functools import cache, partial

from orchestration.audit import record
from orchestration.audit.masking import KeyMask, in_order, spellings
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.executor import Executor
from orchestration.data_map.holds.protection import HeldRowError, LostHoldError, Protection
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.database import Transaction
from orchestration.database.isolation import isolate_refusals
from orchestration.privacy import own_copies
from orchestration.privacy.cases import Case
from orchestration.privacy.mentions import Mentions
from orchestration.privacy.receipts import Line
from orchestration.privacy.scope import Scope
from orchestration.privacy.verdict.copies import Copies
from orchestration.privacy.verdict.sought import Hit, Sought
from orchestration.settings.data_map import Replacement

_HOLD_NEEDS_IT = "a hold that is in force names the person"


class CopyRemover:
    def __init__(
        self, tx: Transaction, scope: Scope, data_map: DataMap, sought: Sought, case: Case
    ) -> None:
        self._tx, self._scope, self._map, self._sought = tx, scope, data_map, sought
        self._case, self._receipt = case, case.receipt
        self._protection = Protection(tx, scope.entries)

    def remove(self, entry: MapEntry, column: str, copies: Copies) -> set[str]:
        """Return the keys of the rows that still name the person."""
        tx, label, hits = self._tx, entry.label, copies.places[entry.label, column]
        keys, mask = {*hits}, mask_of(tx, self._scope.settings, entry.table)
        named = {key for key in keys if Hit(self._case.erasure.id) in hits[key]}
        if label == own_copies.HOLDS.label and column in ("row_key", "reason"):
            named |= copies.about_them(label) & keys if column == "reason" else set()
            if in_force := named - own_copies.blank_ended_holds(tx, column, named):
                self._receipt.held.append(Line.of(mask, in_force, _HOLD_NEEDS_IT, column))
            return keys - named
        if any(self._case.newer.values()):  # the copy may be one of the person's new data
            return keys
        if label in own_copies.COPIES:
            self._blank(mask, named)
            return keys - named
        how = entry.mentions.get(column)
        if not how or entry.table.key_is_shared:
            return keys
        texts = Mentions(self._sought, copies.certain, entry, column, copies.about_them(label))
        # A whole text is not destroyed for a mere name.
        due = texts.replaceable(tx, keys) if isinstance(how, Replacement) else named
        held = self._scrub(texts, mask, due)
        left = texts.left_in(tx, due - held)
        return keys - due | {key for key in left if left[key] & hits[key]}

    def _blank(self, mask: KeyMask, ids: set[str]) -> None:
        tx, protection, receipt = self._tx, self._protection, self._receipt

        @cache
        def held_in(label: str) -> set[str]:
            known = self._map.entries.get(label)
            keys = protection.keys_in(tx, known.table) if known else ()
            return set(spellings(self._scope.settings, keys))

        held = own_copies.copies_of_held_rows(tx, mask.table, ids, held_in)
        if held and (line := Line.of(mask, held, "a copy of a held row")) not in receipt.held:
            receipt.held.append(line)
        receipt.own_copies += own_copies.blank_copies(
            tx, self._scope.actor, {mask.table: ids - held}
        )

    def _scrub(self, texts: Mentions, mask: KeyMask, keys: set[str]) -> set[str]:
        """Return the keys of the rows that wait for a hold."""
        tx, protection, case = self._tx, self._protection, self._case
        entry, column = texts.entry, texts.column
        executor = Executor(tx, self._map, Pseudonyms(self._scope.settings), protection)
        scrub = partial(texts.scrub, executor)
        try:
            protection.require_no_lost_hold(tx, [entry.table])
            errors = dict(isolate_refusals(tx, in_order(keys), scrub))
        except LostHoldError:
            errors = dict.fromkeys(keys, HeldRowError())
        held = {key for key, error in errors.items() if isinstance(error, HeldRowError)}
        if held:
            case.receipt.held.append(Line.of(mask, held, "waits for a legal hold", column))
        if done := keys - set(errors):
            line = Line.of(mask, done, "a text that named the person", column)
            case.receipt.erased.append(line)
            details = {"erasures": [case.erasure.id]}
            record(
                tx,
                self._scope.actor,
                "erased_along",
                table=mask,
                keys=in_order(done),
                details=details,
            )
        return held
