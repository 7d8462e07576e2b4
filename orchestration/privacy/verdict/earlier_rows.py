"""Finds an erasure's rows again, so that a retry can finish them under a better map."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from uuid import UUID

from orchestration.audit.masking import MASKED, spellings
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.key_masks import keys_behind, mask_of
from orchestration.data_map.walk import Rows, Walk, each_row
from orchestration.database import Transaction
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.people import Match
from orchestration.privacy.row_ages import content_names
from orchestration.privacy.verdict.notes import Notes
from orchestration.settings import Settings

_CHANGED = "changed"


@dataclass
class Recalled:
    # Any other row may have been filled anew, or be another under the same key.
    unchanged: Rows = field(default_factory=lambda: defaultdict(set))
    changed: Rows = field(default_factory=lambda: defaultdict(set))
    shared: Rows = field(default_factory=lambda: defaultdict(set))


@dataclass(frozen=True)
class EarlierRows:
    tx: Transaction
    settings: Settings
    data_map: DataMap
    matcher: Matcher
    request: UUID

    def note(self, notes: Notes, walk: Walk, doubtful: Rows) -> None:
        notes.rows, notes.shared = {}, {}
        for label, keys in walk.rows.items():
            if contents := self._contents(label, keys):
                mask = mask_of(self.tx, self.settings, self.data_map.table(label))
                notes.rows[label] = {
                    mask.shown(key): _CHANGED if key in doubtful[label] else content
                    for key, content in contents.items()
                }
        for label, keys in walk.shared.items():
            if keys:
                mask = mask_of(self.tx, self.settings, self.data_map.table(label))
                notes.shared[label] = mask.in_order(keys)

    def recall(self, notes: Notes) -> Recalled:
        found = Recalled()
        for label, noted in notes.rows.items():
            for key, content in self._contents(label, self._behind(label, noted)).items():
                is_same = content in map(noted.get, spellings(self.settings, [key]))
                (found.unchanged if is_same else found.changed)[label].add(key)
        for label, shown in notes.shared.items():
            if keys := self._behind(label, shown):
                found.shared[label] = keys
        return found

    def _contents(self, label: str, keys: Collection[str]) -> dict[str, str]:
        matches = [Match(*row, False, None) for row in each_row({label: keys})]
        names = content_names(self.tx, self.data_map, matches)
        return {k: self.matcher.fingerprint(self.request, v)[:16] for (_, k), v in names.items()}

    def _behind(self, label: str, shown: Collection[str]) -> set[str]:
        if label not in self.data_map.entries:
            return set()
        table, masks = self.data_map.table(label), {*filter(MASKED.fullmatch, shown)}
        return {*shown} - masks | {*keys_behind(self.tx, self.settings, table, masks)}
