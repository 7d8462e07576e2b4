"""Erases the rows of some requests from archived files, and says what it did and found."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, Self
from uuid import UUID

from orchestration.data_map.archives.files import KEY, PEOPLE, ArchivedRow
from orchestration.data_map.archives.folders import ErasedKeys
from orchestration.data_map.archives.holds import ArchivedHolds
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.owners import each_owner, erased_by, is_erased, joined
from orchestration.data_map.archives.reading import OpenFile
from orchestration.data_map.archives.rewriting import Rewriter
from orchestration.data_map.links import Link, reachable
from orchestration.privacy.archived_copies import CopyFinder
from orchestration.privacy.archived_references import references_in, without_mention
from orchestration.privacy.archived_rows import after_erasure, archived_mask, differs
from orchestration.privacy.claims import Claim, Claimant, Claims, claimed
from orchestration.privacy.traces import Traces
from orchestration.privacy.verdict.leftovers import EMPTY, unclassed_columns
from orchestration.privacy.verdict.notes import FurtherIdentifier
from orchestration.privacy.verdict.sought import Sought

ArchivedOutcome = Literal[
    "erased",
    "kept",
    "shared",
    "held",
    "undecided",
    "copy",
    "unclassed",
    "unknown column",
    "referring",
    "points",
]
# In such a row the identifier is accounted for.
_NO_COPY = (Claim.UNDECIDED, Claim.NEWER)


@dataclass(frozen=True)
class Place:
    outcome: ArchivedOutcome
    table: str
    column: str | None = None

    @classmethod
    def of_reference(cls, edge: Link) -> Self:
        outcome: ArchivedOutcome = "referring" if edge.meaning == "refers_to" else "points"
        return cls(outcome, edge.member, ", ".join(edge.columns) or None)


@dataclass
class Findings:
    """By request and place, the keys as they may be shown."""

    keys: dict[UUID, dict[Place, set[str]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(set))
    )
    not_searched: list[str] = field(default_factory=list)
    rows: dict[UUID, list[tuple[ArchivedTable, ArchivedRow]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    with_namesakes: set[UUID] = field(default_factory=set)
    shared_identifiers: dict[UUID, set[FurtherIdentifier]] = field(default_factory=dict)


class FileEraser:
    def __init__(
        self,
        rewriter: Rewriter,
        traces: Traces,
        requests: set[UUID],
        sought: Sought | None,
        *,
        collects: Collection[str] = (),
    ) -> None:
        """For the tables in `collects`, the person's rows are kept in the findings, unchanged."""
        self._archives, self._claimant = rewriter.archives, Claimant(rewriter, traces)
        self._rewriter, self._traces, self._requests = rewriter, traces, requests
        self._asked = frozenset(requests)
        self._copies, self._collects = CopyFinder(sought), collects
        data_map = rewriter.archives.data_map
        kept = {k for k, e in data_map.entries.items() if e.identifiers and e.on_erasure == "keep"}
        # A person whose own row is kept can ask again, and must then find what belongs to it.
        self._keep_owners = reachable(kept, data_map.links) - kept
        self.findings = Findings(
            with_namesakes=self._copies.with_namesakes,
            shared_identifiers=self._copies.shared_identifiers,
        )
        self.holds: ArchivedHolds | None = None

    def put_off_held(self, holds: ArchivedHolds, file: OpenFile) -> None:
        """A request waits as a whole, since further archived rows may belong to the held ones."""
        table, theirs = file.table, defaultdict(list)
        for row, claims in zip(file.rows, self._claimant.claims_on(file), strict=True):
            for request in (k for k, claim in claims.items() if claim == Claim.THEIRS):
                theirs[request].append(row)
        mask = archived_mask(self._archives.tx, self._traces.settings, table)
        for request in self._asked & {*theirs}:
            rows = [row for row in theirs[request] if differs(row, after_erasure(table, mask, row))]
            for row in holds.among(table, rows) if rows else ():
                self.findings.keys[request][Place("held", table.label)].add(
                    mask.shown(str(row[KEY]))
                )
                self._requests.discard(request)

    def may_be_shared(self, table: ArchivedTable) -> bool:
        is_left_alone = table.is_relinked or table.label in self._keep_owners
        data_map = self._archives.data_map
        has_several = self._claimant.may_have_several_owners(table)
        return has_several and not (is_left_alone or data_map.goes_with_any_owner(table.label))

    def give_up_shares(self, file: OpenFile) -> None:
        """A shared row forgets each owner who is erased, and so goes with the last of them."""
        mask = archived_mask(self._archives.tx, self._traces.settings, file.table)

        @cache
        def without_erased(text: str | None) -> tuple[str | None, set[UUID]]:
            owners = self._requests_by_owner(file, text)
            requests = set[UUID]().union(*owners.values())
            on_row = self._claimant.by_owners(file, text) or {}
            if requests <= claimed(on_row) or self._sure(on_row):
                return text, set()
            if new := _beside_others(owners, requests):
                return new, requests
            return min(owner for owner in owners if owners[owner]), set()

        rows = []
        for row in file.rows:
            text, requests = without_erased(row[PEOPLE])
            rows.append(row | {PEOPLE: text})
            for request in requests:
                shown = mask.shown(str(row[KEY]))
                self.findings.keys[request][Place("shared", file.table.label)].add(shown)
        self._rewriter.rewrite(file, rows, [])

    def _requests_by_owner(self, file: OpenFile, text: str | None) -> dict[str, set[UUID]]:
        claims = {each: self._claimant.by_owners(file, each) for each in each_owner(text)}
        return {each: self._sure(found) for each, found in claims.items() if found is not None}

    def _sure(self, claims: Claims) -> set[UUID]:
        return {k for k in self._requests if claims.get(k) == Claim.THEIRS}

    def _owners_once_scrubbed(self, file: OpenFile, text: str | None, request: UUID) -> str:
        """A row that goes with any of its owners still belongs to the others."""
        goes_with_any = self._archives.data_map.goes_with_any_owner(file.table.label)
        owners = self._requests_by_owner(file, text) if goes_with_any else {}
        requests = {request}.union(*owners.values())
        return (any(owners.values()) and _beside_others(owners, requests)) or erased_by(request)

    def erase(self, file: OpenFile) -> None:
        left: list[ArchivedRow | None] = list(file.rows)
        searched_for, found = [set(self._requests) for _ in left], []
        for view in file.views:
            table = view.table
            mask = archived_mask(self._archives.tx, self._traces.settings, table)
            unclassed = self._unclassed(table)
            for place, all_claims in enumerate(self._claimant.claims_on(view)):
                claims = {k: claim for k, claim in all_claims.items() if k in self._requests}
                if not (claims and (row := left[place])):
                    continue
                owner = min(self._sure(claims), default=None)
                new = after_erasure(table, mask, row) if owner else row
                if new and owner and not (table.entry.person or table.label in self._keep_owners):
                    new = new | {PEOPLE: self._owners_once_scrubbed(view, row[PEOPLE], owner)}
                if owner and table.label in self._collects:
                    self.findings.rows[owner].append((table, row))
                left[place] = new
                found += [(*each, place) for each in _outcomes(table, row, new, claims, unclassed)]
                is_kept = table.entry.on_erasure == "keep"
                searched_for[place] -= {k for k, c in claims.items() if is_kept or c in _NO_COPY}
        found += self._erase_from_others(file, left, searched_for)
        self._store(file, [row for row in left if row], found)

    def _store(
        self, file: OpenFile, rows: list[ArchivedRow], found: list[tuple[UUID, Place, int]]
    ) -> None:
        """Erased keys go to the rewriter, which tells of them once the file has changed."""
        mask = archived_mask(self._archives.tx, self._traces.settings, file.table)
        erased = defaultdict[tuple[UUID, Place], list[str]](list)
        for request, where, place in found:
            key = mask.shown(str(file.rows[place][KEY]))
            if where.outcome == "erased":
                erased[request, where].append(key)
            else:
                self.findings.keys[request][where].add(key)
        noted = [ErasedKeys(k, at.table, at.column, keys) for (k, at), keys in erased.items()]
        self._rewriter.rewrite(file, rows, noted)

    def _unclassed(self, table: ArchivedTable) -> list[str]:
        """Under the names in its files."""
        data_map, today = self._archives.data_map, {c.name: c for c in table.columns.values()}
        entry = data_map.entries.get(table.label, table.entry)
        names = map(table.name_in_file, unclassed_columns(data_map, entry, today))
        return [name for name in names if name and name not in table.entry.known_fields]

    def _erase_from_others(
        self, file: OpenFile, left: list[ArchivedRow | None], searched_for: list[set[UUID]]
    ) -> Iterator[tuple[UUID, Place, int]]:
        """References and copies in the rows that are `left`, which it changes."""

        def edit(place: int, new: ArchivedRow, column: str) -> Place:
            if self.holds and self.holds.among(file.table, [file.rows[place]]):
                return Place("held", file.table.label)
            left[place] = new
            return Place("erased", file.table.label, column)

        for request, place, edge in references_in(self._archives, self._traces, file):
            if not (request in self._requests and left[place]):
                continue
            for column in filter(None, map(file.table.name_in_file, edge.clears)):
                yield request, edit(place, (left[place] or {}) | {column: None}, column), place
            if not edge.clears and request in searched_for[place]:
                yield request, Place.of_reference(edge), place
        # The receipt names a shared row as such, and not as a copy.
        shares = self._claimant.shares_in(file) if self.may_be_shared(file.table) else None
        for place, requests in enumerate(searched_for):
            for request, column in self._copies.in_row(file.table, left[place] or {}, requests):
                row = left[place] or {}
                if (new := without_mention(self._traces, file, row, column, request)) != row:
                    yield request, edit(place, new, column), place
                unshared = {request} - (shares[place] if shares else set())
                if self._copies.in_row(file.table, {column: new[column]}, unshared):
                    yield request, Place("copy", file.table.label, column), place


def _beside_others(owners: dict[str, set[UUID]], requests: set[UUID]) -> str | None:
    """The owners who stay, if any, and the requests of those who are erased.

    Without its entry, a request's retry would miss the row and end as complete.
    """
    stay = [owner for owner in owners if not (owners[owner] or is_erased(owner))]
    gone = {*filter(is_erased, owners), *map(erased_by, requests)}
    return joined([*stay, *sorted(gone)]) if stay else None


def _outcomes(
    table: ArchivedTable,
    row: ArchivedRow,
    new: ArchivedRow | None,
    claims: Claims,
    unclassed: list[str],
) -> Iterator[tuple[UUID, Place]]:
    for request, claim in claims.items():
        if claim == Claim.UNDECIDED:
            yield request, Place("undecided", table.label)
        elif table.entry.on_erasure == "keep" and claim not in _NO_COPY:
            yield request, Place("kept", table.label)
        elif claim == Claim.THEIRS:
            if differs(row, new):
                yield request, Place("erased", table.label)
            for name in (name for name in unclassed if new and (new[name] or "") not in EMPTY):
                yield request, Place("unclassed", table.label, name)
            for name in (name for name in table.unknown if new and new[name] is not None):
                yield request, Place("unknown column", table.label, name)
