"""One erasure, between the change of its rows and the end of the search."""

from dataclasses import dataclass, field

from orchestration.audit.masking import spellings
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import Field
from orchestration.data_map.walk import Rows, Walk
from orchestration.privacy.erasing import ErasedRows
from orchestration.privacy.file_eraser import Place
from orchestration.privacy.fingerprints import Erasure
from orchestration.privacy.receipts import Receipt
from orchestration.privacy.register import Request
from orchestration.privacy.scope import Scope
from orchestration.privacy.search import Mention
from orchestration.privacy.verdict.notes import Notes


@dataclass
class Case:
    erasure: Erasure
    request: Request  # as it was before
    receipt: Receipt
    result: ErasedRows
    newer: Rows  # which the person gave after the request, or may have
    blanked: Rows  # Upkeep's own copies
    unread: list[str]  # why some archived files could not lead to further live rows
    notes: Notes
    walk: Walk  # with the rows of earlier passes
    in_archives: dict[Place, set[str]] = field(default_factory=dict)

    def as_request(self, *, searched: bool) -> Request:
        return self.request.in_state(self.receipt.state(searched=searched), self.receipt)

    def shared_rows(self, entry: MapEntry) -> set[str]:
        """No copy in these is reported: the map allows it, or the receipt names the row."""
        return set() if entry.is_person else self.walk.shared.get(entry.label, set())

    def accounts_for(
        self, scope: Scope, entry: MapEntry, mention: Mention, *, preview: bool
    ) -> bool:
        """Whether the receipt names this row already, or it is no copy of what was to be erased."""
        label, key, result = entry.label, mention.key, self.result
        if key in self.newer.get(label, ()) or key in result.held.get(label, ()):
            return True
        if key in self.shared_rows(entry):
            return mention.column not in entry.mentions
        if entry.on_erasure == "keep":
            return key in result.walk.rows.get(label, ()) or _was_kept(
                self.receipt, label, spellings(scope.settings, [key])
            )
        fields = map(Field.parse, [*entry.identifier_fields, *entry.personal])
        would_go = entry.on_erasure == "delete" or any(f.column == mention.column for f in fields)
        return preview and would_go and key in result.walk.rows.get(label, ())


def _was_kept(receipt: Receipt, label: str, names: list[str]) -> bool:
    """In an earlier pass. Past its first keys, a receipt vouches for the table as a whole."""
    return any(
        line.table == label and ({*names} & {*line.keys} or line.rows > len(line.keys))
        for line in receipt.kept
    )
