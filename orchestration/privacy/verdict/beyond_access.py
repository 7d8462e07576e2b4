"""What an access file lacks, though the database has it."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.walk import Rows
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.receipts import Line, Receipt
from orchestration.privacy.scope import Scope
from orchestration.privacy.search import Mention
from orchestration.privacy.verdict.copies import Copies
from orchestration.privacy.verdict.namesakes import Namesakes
from orchestration.privacy.verdict.notes import Notes
from orchestration.privacy.verdict.scanning import Scanner
from orchestration.privacy.verdict.sought import TOO_MANY_VALUES, Sought


@dataclass(frozen=True)
class BeyondAccess:
    data_map: DataMap
    matcher: Matcher  # of one request
    notes: Notes
    known: Rows  # handed over, or on the receipt as somebody else's

    def search(self, scope: Scope, receipt: Receipt, progress: Callable[[str], None]) -> None:
        request = self.matcher.erasures[0].id
        sought = Sought(self.matcher, {request: self.notes})
        scanner = Scanner(scope, self.data_map, sought, {})
        scanner.passes_over = self._is_known  # each of the person's own rows would be a hit
        scan = scanner.run(progress)
        receipt.left_out = scan.left_out
        receipt.not_searched = scan.unread + [TOO_MANY_VALUES] * self.notes.has_more_values
        with scope.database.transaction(read_only=True) as tx:
            namesakes = Namesakes(tx, self.data_map, self.matcher, request, self.notes)
            copies = Copies.among(scan.hits[request], namesakes, self._is_known)
            for (label, column), keys in copies.places.items():
                mask = mask_of(tx, scope.settings, scan.tables[label])
                note = scan.note_on(label, copies.hits_in((label, column), keys))
                receipt.not_reached.append(Line.of(mask, keys, note, column))

    def _is_known(self, mention: Mention) -> bool:
        entries = self.data_map.people_in(mention.table)
        return any(mention.key in self.known.get(entry.label, ()) for entry in entries)
