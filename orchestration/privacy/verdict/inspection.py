"""One pass of an erasure, as the verdict sees it: before the rows change, and just after."""

from collections import defaultdict
from uuid import UUID

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.walk import Rows, Walk, add_rows
from orchestration.database import Transaction
from orchestration.privacy.erasing import ErasedRows
from orchestration.privacy.erasure_evidence import note_on_shared
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.person import Person
from orchestration.privacy.receipts import Line, Receipt
from orchestration.privacy.unmapped import ONLY_IN_A_RULE, edges_of_rules_alone, left_to_rules
from orchestration.privacy.verdict import large_objects
from orchestration.privacy.verdict.earlier_rows import EarlierRows
from orchestration.privacy.verdict.leftovers import Leftovers
from orchestration.privacy.verdict.notes import Notes, read_notes, store_notes
from orchestration.privacy.verdict.sought import add_sought, as_sought
from orchestration.privacy.verdict.statistics import tables_with_samples
from orchestration.privacy.verdict.telling import telling_in
from orchestration.settings import Settings


class Inspection:
    def __init__(
        self,
        tx: Transaction,
        settings: Settings,
        data_map: DataMap,
        matcher: Matcher,
        request: UUID,
    ) -> None:
        self._tx, self._settings, self._map = tx, settings, data_map
        self._matcher, self._request = matcher, request
        self._earlier = EarlierRows(tx, settings, data_map, matcher, request)
        self.notes = read_notes(tx, request)
        self._recalled = self._earlier.recall(self.notes)
        self._seen, self._unmapped = Notes(), list[Line]()
        self.walk = Walk()  # all of the person's rows, from this pass and from earlier ones

    def add_earlier_rows(self, walk: Walk) -> None:
        """The map may say more about them by now."""
        add_rows(walk.rows, self._recalled.unchanged)
        for label, keys in self._recalled.shared.items():
            if self._map.entries[label].goes_with_any_owner:
                walk.rows[label] |= keys

    def before(self, walk: Walk) -> None:
        """While these rows are still whole."""
        tx, data_map = self._tx, self._map
        telling = telling_in(tx, data_map, self._matcher.region, walk.rows)
        self._seen = seen = as_sought(self._matcher, self._request, telling)
        seen.large_objects = sorted(large_objects.named_by(tx, data_map, walk.rows))
        sampled = tables_with_samples(tx, data_map, walk.rows)
        seen.stale_statistics = dict.fromkeys(sampled, tx.now())
        self._unmapped = list(left_to_rules(tx, self._settings, data_map, walk))

    def after(self, person: Person, result: ErasedRows, further: Walk, receipt: Receipt) -> None:
        """Put on the receipt what is left, and keep what a retry needs."""
        notes, is_erased = self.notes, any(result.walk.rows.values())
        if is_erased:
            add_sought(notes, self._seen)
            notes.stale_statistics |= self._seen.stale_statistics
            notes.large_objects += self._seen.large_objects
        removed, left = large_objects.remove(self._tx, notes.large_objects)
        notes.large_objects = list(left)
        receipt.erased += large_objects.lines_about(dict.fromkeys(removed, "deleted"))

        self.walk, doubtful = self._all_rows(person, result, further)
        leftovers, rows = Leftovers(self._tx, self._settings, self._map), self.walk.rows
        lines = self._of_rules_alone(receipt, is_erased)
        named = {line.table for line in lines}
        lines += (line for line in leftovers.pointers(rows) if line.table not in named)
        lines += [*leftovers.unclassed(rows), *leftovers.in_shared_rows(self.walk.shared)]
        lines += leftovers.in_changed_rows({k: doubtful[k] - result.held[k] for k in doubtful})
        self._renew_shared(receipt, leftovers)
        if is_erased:
            receipt.referring = [*leftovers.referring(rows)]
        # Shared rows are always noted, or a retry's search would take them for stray copies.
        self._earlier.note(notes, self.walk if lines else Walk(shared=self.walk.shared), doubtful)
        receipt.not_reached = [*lines, *large_objects.lines_about(left)]
        store_notes(self._tx, self._request, notes)

    def _renew_shared(self, receipt: Receipt, leftovers: Leftovers) -> None:
        for label in self._recalled.shared:
            entry = self._map.entries[label]
            if entry.has_data and not entry.is_person and entry.on_erasure != "keep":
                receipt.drop_shared({label})
                rows = {label: self.walk.shared[label]}
                receipt.shared += leftovers.unerased(rows, note_on_shared(entry))

    def _all_rows(self, person: Person, result: ErasedRows, further: Walk) -> tuple[Walk, Rows]:
        """The person's rows, including those that only an already changed row leads to."""
        recalled, doubtful = self._recalled, defaultdict[str, set[str]](set)
        if not (self.notes.rows or self.notes.shared or any(further.link_values.values())):
            return result.walk, doubtful
        add_rows(further.rows, result.walk.rows)
        add_rows(further.shared, result.walk.shared)
        sure = person.walk({}, further)
        whole = person.walk(recalled.changed, sure)
        add_rows(whole.shared, {k: keys - whole.rows[k] for k, keys in recalled.shared.items()})
        add_rows(doubtful, {k: keys - sure.rows[k] for k, keys in whole.rows.items()})
        return whole, doubtful

    def _of_rules_alone(self, receipt: Receipt, is_erased: bool) -> list[Line]:
        """Below a deleted row, nothing leads to these again, whatever the map says by now."""
        unmapped = {edge.member for edge in edges_of_rules_alone(self._map)}
        lines = [
            line
            for line in receipt.not_reached
            if line.note == ONLY_IN_A_RULE
            if line.table in unmapped or not self.walk.rows.get(line.table)
        ]
        return lines + [line for line in self._unmapped if is_erased and line not in lines]
