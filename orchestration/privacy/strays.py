"""After an erasure: looks for the person everywhere else, with no lock that others need."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from orchestration.audit import record
from orchestration.audit.masking import KeyMask, in_order, spellings
from orchestration.data_map.archives.record import PATIENT
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import Entry
from orchestration.data_map.executor import Executor
from orchestration.data_map.fields import Field
from orchestration.data_map.holds import register
from orchestration.data_map.holds.protection import HeldRowError, LostHoldError, Protection
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.data_map.walk import Rows, Walk
from orchestration.database import Table, Transaction
from orchestration.database.isolation import isolate_refusals
from orchestration.privacy import archived, own_copies, receipts
from orchestration.privacy.erasing import Result
from orchestration.privacy.file_eraser import Outcome, Place
from orchestration.privacy.fingerprints import Erasure
from orchestration.privacy.mentions import Mentions
from orchestration.privacy.receipts import ARCHIVED, Line, Receipt, Request
from orchestration.privacy.scope import Scope
from orchestration.privacy.search import Mention
from orchestration.privacy.traces import Traces
from orchestration.privacy.verdict.leftovers import SHARED, UNCLASSED, must_say_so
from orchestration.privacy.verdict.namesakes import Namesakes
from orchestration.privacy.verdict.notes import Notes, note_clean, store_notes
from orchestration.privacy.verdict.scanning import Scan, Scanner
from orchestration.privacy.verdict.sought import TOO_MANY_VALUES, Hit, Sought
from orchestration.privacy.verdict.statistics import analyze_again
from orchestration.settings.data_map import Replacement

Places = dict[tuple[str, str], dict[str, set[Hit]]]  # by table and column, and then by key
SECONDS_BETWEEN_NOTES = 5
_IN_DOUBT = "; it may mean somebody else, or could not be cut out, so look at it yourself"
_HOLD_NEEDS_IT = "the key of a hold that is in force"
_NOTES: dict[Outcome, str] = {
    "erased": "in the archive",
    "kept": "in the archive",
    "shared": "somebody else's too, and left as it is",
    "held": "waits for a legal hold",
    "undecided": "may be somebody else's, or newer than the request",
    "copy": "",
    "unclassed": UNCLASSED,
    "unknown column": "the table has no such column today, so it may be a personal one, renamed",
}


@dataclass
class Case:
    """One request, between the erasure of its rows and the end of the search."""

    erasure: Erasure
    receipt: Receipt
    result: Result
    newer: Rows  # which the person gave after the request, or may have
    blanked: Rows  # Upkeep's own copies
    unread: list[str]  # why some archived files could not lead to further live rows
    notes: Notes
    walk: Walk  # with the rows of earlier passes
    in_archives: dict[Place, set[str]] = field(default_factory=dict)

    def as_request(self, *, searched: bool) -> Request:
        return receipts.as_request(
            self.erasure, self.receipt, self.receipt.state(searched=searched)
        )


@dataclass(frozen=True)
class _Copies:
    places: Places
    certain: set[Hit]  # nobody else is known to have these

    def about_them(self, label: str) -> set[str]:
        distinct = {hit for hit in self.certain if hit.sort in ("distinct", "number")}
        columns = (rows for (table, _), rows in self.places.items() if table == label)
        return {key for rows in columns for key, hits in rows.items() if hits & distinct}


class StraySearch:
    def __init__(
        self,
        scope: Scope,
        data_map: DataMap,
        traces: Traces,
        cases: Sequence[Case],
        *,
        preview: bool,
    ) -> None:
        self._scope, self._map, self._traces, self._preview = scope, data_map, traces, preview
        self._cases = {case.erasure.id: case for case in cases}
        self._sought = Sought(traces.matcher, {k: case.notes for k, case in self._cases.items()})
        self._scan = Scan()
        self.copies = 0
        self.not_reached: list[Mention] = []
        self.not_searched: list[str] = []

    def run(self, progress: Callable[[str], None]) -> None:
        self._scan = self._scanned(progress)
        self.not_searched += self._scan.unread
        # They come last, so that a row which is archived meanwhile is met in one place at least.
        self._go_through_archives(progress)
        for case in self._cases.values():
            with (
                self._scope.database.transaction(read_only=False, **PATIENT) as tx,
                tx.savepoint(undo=self._preview),
            ):
                self._conclude(tx, case)

    def _scanned(self, progress: Callable[[str], None]) -> Scan:
        """It notes now and then how far it has come, since a crash gives no notice."""
        first, *others = (case.notes.clean.items() for case in self._cases.values())
        scanner = Scanner(
            self._scope, self._map, self._sought, dict({*first}.intersection(*others))
        )
        noted_at = time.monotonic()

        def note_progress(label: str) -> None:
            nonlocal noted_at
            if not self._preview and time.monotonic() - noted_at >= SECONDS_BETWEEN_NOTES:
                with self._scope.database.transaction() as tx:
                    for request in self._cases:
                        note_clean(tx, request, scanner.scan.clean)
                noted_at = time.monotonic()
            progress(label)

        return scanner.run(note_progress)

    def _copies(self, tx: Transaction, case: Case) -> _Copies:
        request, places = case.erasure.id, defaultdict[tuple[str, str], dict[str, set[Hit]]](dict)
        hits = {
            m: v for m, v in self._scan.hits[request].items() if not self._is_accounted_for(case, m)
        }
        namesakes = Namesakes(tx, self._map, self._traces.matcher, request, case.notes)
        for mention, found in namesakes.without_theirs(hits).items():
            places[mention.table, mention.column][mention.key] = found
        return _Copies(places, set[Hit]().union(*hits.values()) - namesakes.in_doubt)

    def _is_accounted_for(self, case: Case, mention: Mention) -> bool:
        """The receipt names it already, or it is no copy of what was to be erased."""
        entries = self._map.people_in(mention.table)
        is_blanked = mention.key in case.blanked.get(mention.table, ())
        return is_blanked or any(self._accounts_for(entry, case, mention) for entry in entries)

    def _accounts_for(self, entry: Entry, case: Case, mention: Mention) -> bool:
        label, key, result = entry.label, mention.key, case.result
        if key in case.newer.get(label, ()) or key in result.held.get(label, ()):
            return True
        if key in case.walk.shared.get(label, ()) and not entry.is_person:
            return True  # the map allows that, or the receipt names the row
        if entry.on_erasure == "keep":
            return key in result.walk.rows.get(label, ()) or _was_kept(
                case.receipt, label, spellings(self._scope.settings, [key])
            )
        fields = map(Field.parse, [*entry.identifier_fields, *entry.personal])
        would_go = entry.on_erasure == "delete" or any(f.column == mention.column for f in fields)
        return self._preview and would_go and key in result.walk.rows.get(label, ())

    def _go_through_archives(self, progress: Callable[[str], None]) -> None:
        scope, cases = self._scope, self._cases
        due = [k for k, case in cases.items() if case.receipt.erased_at and not case.receipt.held]
        if due and archived.has_archives(scope):
            progress("the archives")
            found = archived.erase_in_archives(
                scope, self._map, self._traces, due, preview=self._preview
            )
            self.not_searched += found.not_searched
            for request, places in found.keys.items():
                cases[request].in_archives = places

    def _conclude(self, tx: Transaction, case: Case) -> None:
        tx.lock(register.LOCK, shared=True)
        protection, receipt = Protection(tx, self._scope.entries), case.receipt
        if not self._preview:  # someone may have accepted a copy during the search
            receipt.accepted = receipts.locked_receipt(tx, case.erasure.id).accepted
        receipt.left_out = self._scan.left_out
        receipt.not_searched = list(dict.fromkeys([*self.not_searched, *case.unread]))
        receipt.not_searched += [TOO_MANY_VALUES] * case.notes.has_more_values
        copies = self._copies(tx, case)
        for (label, column), hits in copies.places.items():
            left = self._remove_copies(tx, protection, case, (label, column), copies)
            if left:
                mask = self._mask(tx, label)
                self.not_reached += [Mention(label, column, key) for key in mask.in_order(left)]
                note = self._scan.note_on(label, set[Hit]().union(*(hits[key] for key in left)))
                setting = self._entry(label).setting
                note += _IN_DOUBT if setting and column in setting.mentions else ""
                receipt.not_reached.append(Line.of(mask, left, note, column))
        if not self._preview:
            receipt.not_reached += analyze_again(tx, self._map, case.notes.stale_statistics)
        case.notes.clean = {}
        store_notes(tx, case.erasure.id, case.notes)
        for place, keys in case.in_archives.items():
            self._add_archived(receipt, place, keys)
        if receipt.held and not any(case.result.held.values()):  # a check asks for this each night
            record(tx, self._scope.actor, "erasure_waits", details={"erasures": [case.erasure.id]})
        receipts.store_receipt(tx, case.erasure.id, receipt, searched=True)
        details = {
            "erasure": case.erasure.id,
            "state": receipt.state(searched=True),
            "copies_in": receipt.unaccepted,
        }
        record(tx, self._scope.actor, "erasure_searched", details=details)

    def _remove_copies(
        self,
        tx: Transaction,
        protection: Protection,
        case: Case,
        place: tuple[str, str],
        copies: _Copies,
    ) -> set[str]:
        """Return the keys of the rows that still name the person."""
        (label, column), receipt, mask = place, case.receipt, self._mask(tx, place[0])
        entry, keys = self._entry(label), {*(hits := copies.places[place])}
        named = {key for key in keys if Hit(case.erasure.id) in hits[key]}
        if label == own_copies.HOLDS.label and column == "row_key":
            if in_force := named - own_copies.blank_ended_holds(tx, named):
                receipt.held.append(Line.of(mask, in_force, _HOLD_NEEDS_IT, column))
            return keys - named
        if any(case.newer.values()):  # the copy may be one of the person's new data
            return keys
        if label in own_copies.COPIES:
            self._blank(tx, protection, receipt, mask, named)
            return keys - named
        how = entry.setting.mentions.get(column) if entry.setting else None
        if not how or entry.table.key_is_shared:
            return keys
        texts = Mentions(self._sought, copies.certain, entry, column, copies.about_them(label))
        # A whole text is not destroyed for a mere name.
        due = texts.replaceable(tx, keys) if isinstance(how, Replacement) else named
        held = self._scrub(tx, protection, case, texts, due)
        left = texts.left_in(tx, due - held)
        return keys - due | {key for key in left if left[key] & hits[key]}

    def _add_archived(self, receipt: Receipt, place: Place, keys: set[str]) -> None:
        table, note = place.table + ARCHIVED, _NOTES[place.outcome]
        entry = self._entry(place.table)
        if place.outcome == "shared" and must_say_so(entry) and entry.has_data:
            receipt.not_reached.append(Line.of_shown(table, keys, SHARED))
        if place.outcome in ("erased", "kept", "shared"):
            lines: list[Line] = getattr(receipt, place.outcome)
            name = table if place.outcome == "shared" else place.table
            if (line := Line.of_shown(name, keys, note, place.column)) not in lines:
                lines.append(line)
        elif place.outcome == "held":
            receipt.held.append(Line.of_shown(table, keys, note))
        elif place.column is None:
            receipt.undecided.append(Line.of_shown(table, keys, note))
        else:
            receipt.not_reached.append(Line.of_shown(table, keys, note, place.column))
            self.not_reached += [Mention(table, place.column, key) for key in in_order(keys)]

    def _blank(
        self,
        tx: Transaction,
        protection: Protection,
        receipt: Receipt,
        mask: KeyMask,
        ids: set[str],
    ) -> None:
        @cache
        def held_in(label: str) -> set[str]:
            known = self._map.entries.get(label)
            keys = protection.keys_in(tx, known.table) if known else ()
            return set(spellings(self._scope.settings, keys))

        held = own_copies.copies_of_held_rows(tx, mask.table, ids, held_in)
        if held and (line := Line.of(mask, held, "a copy of a held row")) not in receipt.held:
            receipt.held.append(line)
        count = own_copies.blank_copies(tx, self._scope.actor, {mask.table: ids - held})
        self.copies += count
        receipt.own_copies += count

    def _scrub(
        self, tx: Transaction, protection: Protection, case: Case, texts: Mentions, keys: set[str]
    ) -> set[str]:
        """Return the keys of the rows that wait for a hold."""
        entry, column = texts.entry, texts.column
        executor = Executor(tx, self._map, Pseudonyms(self._scope.settings), protection)
        scrub = partial(texts.scrub, executor)
        try:
            protection.require_no_lost_hold(tx, [entry.table])
            errors = dict(isolate_refusals(tx, in_order(keys), scrub))
        except LostHoldError:
            errors = dict.fromkeys(keys, HeldRowError())
        held = {key for key, error in errors.items() if isinstance(error, HeldRowError)}
        mask = self._mask(tx, entry.label)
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

    def _entry(self, label: str) -> Entry:
        table = self._scan.tables.get(label) or Table.named("public", label)
        return self._map.entries.get(label) or Entry(table)

    def _mask(self, tx: Transaction, label: str) -> KeyMask:
        return mask_of(tx, self._scope.settings, self._entry(label).table)


def _was_kept(receipt: Receipt, label: str, names: list[str]) -> bool:
    """In an earlier pass. Past its first keys, a receipt vouches for the table as a whole."""
    return any(
        line.table == label and ({*names} & {*line.keys} or line.rows > len(line.keys))
        for line in receipt.kept
    )
