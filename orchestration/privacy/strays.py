"""After an erasure: looks for the person everywhere else, with no lock that others need."""

import time
from collections.abc import Callable, Sequence
from uuid import UUID

from orchestration.audit import record
from orchestration.data_map.archives.record import PATIENT
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.holds import register
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Table, Transaction
from orchestration.privacy import archived
from orchestration.privacy.archived_evidence import add_to_receipt, put_kept_on_record
from orchestration.privacy.cases import Case
from orchestration.privacy.copy_remover import CopyRemover
from orchestration.privacy.erasure_records import locked_erasure, store_receipt, unfinished_before
from orchestration.privacy.named_in_register import cut_out_names
from orchestration.privacy.receipts import ARCHIVED, Line
from orchestration.privacy.scope import Scope
from orchestration.privacy.search import Mention
from orchestration.privacy.settling import add_outside
from orchestration.privacy.traces import Traces
from orchestration.privacy.verdict.copies import Copies
from orchestration.privacy.verdict.leftovers import IN_KEPT_TABLE
from orchestration.privacy.verdict.namesakes import Namesakes
from orchestration.privacy.verdict.notes import note_clean, store_notes
from orchestration.privacy.verdict.scanning import Scan, Scanner
from orchestration.privacy.verdict.sought import TOO_MANY_VALUES, Hit, Sought
from orchestration.privacy.verdict.statistics import analyze_again

SECONDS_BETWEEN_NOTES = 5
_IN_DOUBT = "; it may mean somebody else, or could not be cut out, so look at it yourself"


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
        self._with_archived_namesakes = set[UUID]()
        self._not_searched: list[str] = []

    def run(self, progress: Callable[[str], None]) -> None:
        self._scan = self._scanned(progress)
        self._not_searched += self._scan.unread
        # Archives come last, so that a row which is archived meanwhile is met at least once.
        self._go_through_archives(progress)
        for case in self._cases.values():
            with (
                self._scope.database.transaction_that_keeps_locks(**PATIENT) as tx,
                tx.savepoint(undo=self._preview),
            ):
                self._conclude(tx, case)

    def _scanned(self, progress: Callable[[str], None]) -> Scan:
        """The scan notes its progress now and then, since a crash gives no notice."""
        first, *others = (case.notes.clean.items() for case in self._cases.values())
        scanner = Scanner(
            self._scope, self._map, self._sought, dict({*first}.intersection(*others))
        )
        noted_at = time.monotonic()

        def note_progress() -> None:
            nonlocal noted_at
            if not self._preview and time.monotonic() - noted_at >= SECONDS_BETWEEN_NOTES:
                with self._scope.database.transaction() as tx:
                    for request in self._cases:
                        note_clean(tx, request, scanner.scan.clean)
                noted_at = time.monotonic()

        return scanner.run(progress, note_progress)

    def _copies(self, tx: Transaction, case: Case) -> Copies:
        def is_known(mention: Mention) -> bool:
            return mention.key in case.blanked.get(mention.table, ()) or any(
                case.accounts_for(self._scope, entry, mention, preview=self._preview)
                for entry in self._map.people_in(mention.table)
            )

        request = case.erasure.id
        namesakes = Namesakes(tx, self._map, self._traces.matcher, request, case.notes)
        if request in self._with_archived_namesakes:
            namesakes.in_doubt |= {Hit(request, value) for value in case.notes.values}
        copies = Copies.among(self._scan.hits[request], namesakes, is_known)
        self._traces.note_sharing(request, namesakes.shared_identifiers)
        self._traces.store(tx)
        return copies

    def _go_through_archives(self, progress: Callable[[str], None]) -> None:
        scope, cases = self._scope, self._cases
        due = [k for k, case in cases.items() if case.receipt.erased_at and not case.receipt.held]
        if due and archived.has_archives(scope):
            progress("the archives")
            sought = Sought(self._traces.matcher, {k: cases[k].notes.for_archives for k in due})
            found = archived.erase_in_archives(
                scope, self._map, self._traces, due, preview=self._preview, sought=sought
            )
            self._not_searched += found.not_searched
            self._with_archived_namesakes = found.with_namesakes
            for request in due:
                cases[request].in_archives = found.keys[request]
                self._traces.note_sharing(request, found.shared_identifiers[request])
                if not found.not_searched:
                    cases[request].receipt.drop_shared({k + ARCHIVED for k in self._map.entries})

    def _conclude(self, tx: Transaction, case: Case) -> None:
        tx.lock(register.LOCK, shared=True)
        receipt = case.receipt
        if not self._preview:  # somebody may have accepted a copy, or confirmed, meanwhile
            cut_out_names(tx, self._sought, case.erasure.id)
            case.request = locked_erasure(tx, case.erasure.id)
            stored = case.request.receipt
            receipt.accepted, receipt.recipients = stored.accepted, stored.recipients
            receipt.erased = [*stored.erased]  # with the lines from the archives
            add_outside(tx, self._scope, case.erasure.id, receipt)
        receipt.left_out = self._scan.left_out
        receipt.not_searched = list(dict.fromkeys([*self._not_searched, *case.unread]))
        receipt.not_searched += [TOO_MANY_VALUES] * case.notes.has_more_values
        self._remove_copies(tx, case)
        if not self._preview:
            receipt.not_reached += analyze_again(tx, self._map, case.notes.stale_statistics)
        case.notes.clean = {}
        store_notes(tx, case.erasure.id, case.notes)
        for place, keys in case.in_archives.items():
            is_new = add_to_receipt(receipt, self._map.entries.get(place.table), place, keys)
            if is_new and place.outcome == "kept":
                put_kept_on_record(tx, self._scope.actor, case.erasure.id, place, keys)
        if not receipt.held:
            receipt.not_reached += unfinished_before(tx, case.request)
        if receipt.held and not any(case.result.held.values()):  # a check asks for this each night
            record(tx, self._scope.actor, "erasure_waits", details={"erasures": [case.erasure.id]})
        store_receipt(tx, case.request, receipt, searched=True)
        details = {
            "erasure": case.erasure.id,
            "state": receipt.state(searched=True),
            "copies_in": receipt.unaccepted,
        }
        record(tx, self._scope.actor, "erasure_searched", details=details)

    def _remove_copies(self, tx: Transaction, case: Case) -> None:
        copies = self._copies(tx, case)
        remover = CopyRemover(tx, self._scope, self._map, self._sought, case)
        for label, column in copies.places:
            left = remover.remove(entry := self._entry(label), column, copies)
            if left := left - case.shared_rows(entry):
                mask = mask_of(tx, self._scope.settings, entry.table)
                note = self._scan.note_on(label, copies.hits_in((label, column), left))
                if entry.on_erasure == "keep":
                    note += IN_KEPT_TABLE
                elif column in entry.mentions:
                    note += _IN_DOUBT
                case.receipt.not_reached.append(Line.of(mask, left, note, column))

    def _entry(self, label: str) -> MapEntry:
        table = self._scan.tables.get(label) or Table.named("public", label)
        return self._map.entries.get(label) or MapEntry(table)
