"""Searches archived rows for stray copies of what tells of a person."""

from collections import defaultdict
from uuid import UUID

from orchestration.data_map.archives.files import KEY, PEOPLE, ArchivedRow
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.privacy.verdict.notes import FurtherIdentifier, TellingValue
from orchestration.privacy.verdict.sought import Sought


class CopyFinder:
    def __init__(self, sought: Sought | None) -> None:
        self._sought = sought
        self.with_namesakes = set[UUID]()  # an archived person has their name too
        self.shared_identifiers = defaultdict[UUID, set[FurtherIdentifier]](set)

    def in_row(
        self, table: ArchivedTable, row: ArchivedRow, requests: set[UUID]
    ) -> list[tuple[UUID, str]]:
        """Each as its request and its column."""
        found = []
        for column, text in row.items():
            # Only release 0.2 named owners in the clear, as a list of strings.
            is_searched = column != KEY and (column != PEOPLE or str(text).startswith('["'))
            hits = self._sought.hits_in(text) if self._sought and text and is_searched else set()
            for hit in hits if column in table.entry.identifier_fields else ():
                if hit.request in requests and isinstance(hit.of, FurtherIdentifier):
                    self.shared_identifiers[hit.request].add(hit.of)
            if hits and table.entry.is_person and column in table.entry.personal:
                names = {hit for hit in hits if isinstance(hit.of, TellingValue)}
                self.with_namesakes |= requests & {hit.request for hit in names}
                hits -= names
            named = {hit.request for hit in hits if hit.sort != "part of a name"}
            found += [(request, column) for request in requests & named]
        return found
