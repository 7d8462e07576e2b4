"""Reads the archives for an access request."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256

from orchestration.audit.masking import KeyMask
from orchestration.data_map.archives.files import KEY, ArchivedRow, own_columns
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.reading import OpenFile, Reader
from orchestration.data_map.archives.record import (
    PATIENT,
    ArchiveRecord,
    lock_archives,
)
from orchestration.data_map.archives.stocktaking import take_stock
from orchestration.data_map.data_map import DataMap
from orchestration.database.giving_way import patiently
from orchestration.privacy.archived_copies import CopyFinder
from orchestration.privacy.archived_references import references_in
from orchestration.privacy.archived_rows import archived_mask
from orchestration.privacy.claims import Claim, Claimant, Claims
from orchestration.privacy.file_eraser import Place
from orchestration.privacy.scope import Scope
from orchestration.privacy.traces import Traces
from orchestration.privacy.verdict.sought import Sought

Take = Callable[[ArchivedTable, ArchivedRow, KeyMask], None]


@dataclass
class ArchivedCopy:
    """The shown keys of the archived rows that concern a person, and are not handed over."""

    undecided: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    shared: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # Other people's rows, which point at the person or name them.
    elsewhere: dict[Place, set[str]] = field(default_factory=lambda: defaultdict(set))


def read_archives(
    scope: Scope, data_map: DataMap, traces: Traces, sought: Sought, take: Take
) -> ArchivedCopy:
    """For a matcher with one request. It fails unless every recorded file could be read."""

    def stock_troubles() -> dict[str, str]:
        with scope.database.transaction(**PATIENT) as tx:
            lock_archives(tx)
            return take_stock(ArchiveRecord(tx, data_map, scope.archives))

    troubles = patiently(stock_troubles)
    with scope.database.transaction(read_only=True, **PATIENT) as tx:
        reader = Reader(ArchiveRecord(tx, data_map, scope.archives), troubles, recorded_only=True)
        claimant = Claimant(reader, traces)
        claimant.learn()
        sorter = _RowSorter(reader.archives, claimant, traces, sought, take)
        reader.visit(sorter.sort)
        reader.require_all_was_read()
    return sorter.copy


class _RowSorter:
    """Hands the person's rows to `take`, and notes the others that concern the person."""

    def __init__(
        self,
        archives: ArchiveRecord,
        claimant: Claimant,
        traces: Traces,
        sought: Sought,
        take: Take,
    ) -> None:
        self._archives, self._claimant, self._traces = archives, claimant, traces
        self._copies, self._take = CopyFinder(sought), take
        self._seen = Counter[bytes]()
        self.copy = ArchivedCopy()

    def sort(self, file: OpenFile) -> None:
        table, mask = file.table, self._mask(file)
        requests = {each.id for each in self._traces.matcher.erasures}
        claims = zip(*map(self._take_theirs, file.views), strict=True)
        shares = self._claimant.shares_in(file)
        for row, is_shared, by_view in zip(file.rows, shares, claims, strict=True):
            if is_shared:
                self.copy.shared[table.label].add(mask.shown(str(row[KEY])))
            elif not any(by_view):
                for _, column in self._copies.in_row(table, row, requests):
                    place = Place("copy", table.label, column)
                    self.copy.elsewhere[place].add(mask.shown(str(row[KEY])))

    def _take_theirs(self, file: OpenFile) -> list[Claims]:
        table, mask, here = file.table, self._mask(file), Counter[bytes]()
        all_claims = self._claimant.claims_on(file)
        for _, place, edge in references_in(self._archives, self._traces, file):
            if not all_claims[place]:
                key = mask.shown(str(file.rows[place][KEY]))
                self.copy.elsewhere[Place.of_reference(edge)].add(key)
        for row, claims in zip(file.rows, all_claims, strict=True):
            if Claim.UNDECIDED in claims.values():
                self.copy.undecided[table.label].add(mask.shown(str(row[KEY])))
            elif Claim.THEIRS in claims.values():
                # A row that was restored and archived again is in two files.
                cells = repr((table.label, *(row[name] for name in own_columns(row))))
                here[content := sha256(cells.encode()).digest()] += 1
                if here[content] > self._seen[content]:
                    self._take(table, row, mask)
        self._seen.update(here - self._seen)
        return all_claims

    def _mask(self, file: OpenFile) -> KeyMask:
        return archived_mask(self._archives.tx, self._traces.settings, file.table)
