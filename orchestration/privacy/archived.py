"""Carries requests into the archives that rules have written."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Literal
from uuid import UUID

from orchestration.audit.masking import behind
from orchestration.data_map.archives.files import KEY, PEOPLE, ArchivedRow, own_columns
from orchestration.data_map.archives.holds import ArchivedHolds
from orchestration.data_map.archives.inserting import Refusals
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.owners import each_owner, erased_by, joined
from orchestration.data_map.archives.reading import OpenFile, Reader
from orchestration.data_map.archives.record import PATIENT, Archives, has_folders, lock_archives
from orchestration.data_map.archives.stocktaking import take_stock
from orchestration.data_map.archives.ways import links_above
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.holds import register
from orchestration.data_map.holds.protection import Protection
from orchestration.data_map.links import reachable
from orchestration.database import Transaction
from orchestration.privacy.archived_rows import after_erasure, archived_mask, differs
from orchestration.privacy.claims import Claim, Claimant, Claims
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.people import Match
from orchestration.privacy.receipts import ARCHIVED, Request, list_erasures, list_requests
from orchestration.privacy.scope import Scope
from orchestration.privacy.search import requests_named_in, search_patterns
from orchestration.privacy.traces import Traces
from orchestration.settings import Settings

Outcome = Literal["erased", "kept", "shared", "held", "undecided", "copy", "unknown column"]
# In such a row the identifier is accounted for.
_NO_COPY = (Claim.UNDECIDED, Claim.NEWER)


@dataclass(frozen=True)
class Place:
    outcome: Outcome
    table: str
    column: str | None = None


@dataclass
class Findings:
    """By request and place, the keys as they may be shown."""

    keys: dict[UUID, dict[Place, set[str]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(set))
    )
    not_searched: list[str] = field(default_factory=list)


@dataclass
class ArchivedCopy:
    """A person's archived rows, and by table the shown keys of those that may be theirs."""

    rows: list[tuple[ArchivedTable, ArchivedRow]] = field(default_factory=list)
    undecided: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


def for_each_person(look: Callable[[OpenFile], None]) -> Callable[[OpenFile], None]:
    def look_at_views(file: OpenFile) -> None:
        for view in file.views:
            look(view)

    return look_at_views


def has_archives(scope: Scope) -> bool:
    with scope.database.transaction(read_only=True) as tx:
        return bool(scope.archives) or has_folders(tx)


def read_archives(scope: Scope, data_map: DataMap, traces: Traces) -> ArchivedCopy:
    """For a matcher with one request. It fails unless every recorded file could be read."""
    copy, seen = ArchivedCopy(), Counter[tuple[object, ...]]()
    with scope.database.transaction(read_only=False, **PATIENT) as tx:
        troubles = _take_stock(tx, scope, data_map, sweep=True)
    with scope.database.transaction(read_only=True, **PATIENT) as tx:
        reader = Reader(Archives(tx, data_map, scope.archives), troubles, recorded_only=True)
        claimant = Claimant(reader, traces)

        def collect(file: OpenFile) -> None:
            table, here = file.table, Counter[tuple[object, ...]]()
            for row, claims in zip(file.rows, claimant.claims_on(file), strict=True):
                if Claim.UNDECIDED in claims.values():
                    mask = archived_mask(tx, scope.settings, table)
                    copy.undecided[table.label].add(mask.shown(str(row[KEY])))
                elif Claim.THEIRS in claims.values():
                    # A row that was restored and archived again is in two files.
                    here[content := (table.label, *(row[name] for name in own_columns(row)))] += 1
                    copy.rows += [(table, row)] if here[content] > seen[content] else []
            seen.update(here - seen)

        claimant.learn()
        reader.visit(for_each_person(collect))
        reader.require_all_was_read()
    return copy


def archived_rows_with_masked_key(
    archives: Archives, settings: Settings, masked: str
) -> list[Match]:
    reader, found = Reader(archives, {}, recorded_only=True), list[Match]()

    def look(file: OpenFile) -> None:
        keys = behind(settings, masked, (str(row[KEY]) for row in file.rows))
        found.extend(Match(file.table.label + ARCHIVED, key, False, None) for key in keys)

    reader.visit(look)
    reader.require_all_was_read()
    return found


def erase_in_archives(
    scope: Scope,
    data_map: DataMap,
    traces: Traces,
    requests: Collection[UUID],
    *,
    preview: bool = False,
    search: bool = True,
) -> Findings:
    """Erase the rows of these requests, and `search` for stray copies in the others."""

    def learn(tx: Transaction) -> Reader:
        troubles = _take_stock(tx, scope, data_map, sweep=not preview)
        reader = Reader(Archives(tx, data_map, scope.archives), troubles)
        Claimant(reader, traces).learn()
        traces.store(tx)
        return reader

    def erase(reader: Reader) -> Findings:
        eraser = _FileEraser(reader, traces, {*requests}, preview=preview, search=search)
        tx = reader.archives.tx
        tx.lock(register.LOCK, shared=True)
        reader.visit(eraser.give_up_shares, eraser.may_be_shared)
        if not (protection := Protection(tx, scope.entries)).is_empty:
            holds = ArchivedHolds(reader.archives, protection, traces.codec)
            reader.visit(for_each_person(partial(eraser.put_off_held, holds)))
        reader.visit(eraser.erase)
        if search:
            reader.note_old_versions()
        return Findings(eraser.findings.keys, reader.causes)

    # This commits first: once a row's identifier is gone, nothing else leads to its other rows.
    with scope.database.transaction(read_only=False, **PATIENT) as tx, tx.savepoint(undo=preview):
        first = learn(tx)
        if preview:
            return erase(first)
    with scope.database.transaction(read_only=False, **PATIENT) as tx:
        lock_archives(tx)
        reader = Reader(Archives(tx, data_map, scope.archives), {})
        reader.causes = first.causes
        return erase(reader)


def apply_all_erasures(scope: Scope) -> list[str]:
    """Before a restore, since a file may be from a backup. Return why some were not read."""
    with scope.database.transaction(read_only=True) as tx:
        data_map, erasures = DataMap.load(tx, scope.entries), list_erasures(tx, completed_too=True)
        applied = {each.id for each in list_requests(tx) if _is_applied(each)}
    if not applied:
        return []
    traces = Traces(scope.settings, Matcher(scope.settings, erasures))
    return erase_in_archives(scope, data_map, traces, applied, search=False).not_searched


class ErasureGuard:
    """Keeps a restore from bringing back rows that an erasure is about. It needs the lock."""

    def __init__(self, scope: Scope, reader: Reader) -> None:
        tx, erasures = reader.archives.tx, list_erasures(reader.archives.tx, completed_too=True)
        self._tx, self._settings = tx, scope.settings
        self._requests = {each.id: each for each in list_requests(tx) if each.type == "erasure"}
        traces = Traces(scope.settings, Matcher(scope.settings, erasures))
        self._claimant = Claimant(reader, traces)
        if erasures:
            self._claimant.learn()

    def withheld(self, file: OpenFile) -> Refusals:
        if not self._requests:
            return {}
        return {n: why for view in file.views for n, why in self._withheld(view).items()}

    def _withheld(self, file: OpenFile) -> Refusals:
        mask, refusals = archived_mask(self._tx, self._settings, file.table), {}
        for place, claims in enumerate(self._claimant.claims_on(file)):
            row = file.rows[place]
            for key, claim in claims.items():
                request, is_theirs = self._requests[key], claim == Claim.THEIRS
                if (claim == Claim.UNDECIDED and request.state != "done") or (
                    is_theirs
                    and (
                        not _is_applied(request)
                        or differs(row, after_erasure(file.table, mask, row))
                    )
                ):
                    refusals[place] = f"it waits for the erasure {request.reference}"
        return refusals


class _FileEraser:
    def __init__(
        self, reader: Reader, traces: Traces, requests: set[UUID], *, preview: bool, search: bool
    ) -> None:
        self._archives, self._claimant = reader.archives, Claimant(reader, traces)
        self._traces, self._requests, self._preview = traces, requests, preview
        self._asked = frozenset(requests)
        patterns = search_patterns(traces.matcher) if search else []
        self._pattern = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE | re.DOTALL)
        data_map = reader.archives.data_map
        kept = {k for k, e in data_map.entries.items() if e.identifiers and e.on_erasure == "keep"}
        # A person whose own row is kept can ask again, and must then find what belongs to it.
        self._keep_owners = reachable(kept, data_map.links) - kept
        self.findings = Findings()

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
        links = links_above(data_map, table.label)
        members = [link.member for link in links]
        has_several = len({*members}) < len(members) or any(link.owner_points for link in links)
        return has_several and not (is_left_alone or data_map.goes_with_any_owner(table.label))

    def give_up_shares(self, file: OpenFile) -> None:
        """A shared row forgets each owner who is erased, and so goes with the last of them."""
        mask = archived_mask(self._archives.tx, self._traces.settings, file.table)

        @cache
        def without_erased(text: str | None) -> tuple[str | None, set[UUID]]:
            claims = {each: self._claimant.by_owners(file, each) for each in each_owner(text)}
            erased = {
                each: {k for k in self._requests if found.get(k) == Claim.THEIRS}
                for each, found in claims.items()
                if found is not None
            }
            if len(erased) < 2 or self._claimant.by_owners(file, text):
                return text, set()
            stay = [each for each in erased if not erased[each]]
            reported = set[UUID]().union(*erased.values()) if stay else set()
            return joined(stay or [min(erased)]) if any(erased.values()) else text, reported

        rows = []
        for row in file.rows:
            text, requests = without_erased(row[PEOPLE])
            rows.append(row | {PEOPLE: text})
            for request in requests:
                shown = mask.shown(str(row[KEY]))
                self.findings.keys[request][Place("shared", file.table.label)].add(shown)
        self._rewrite(file, rows)

    def erase(self, file: OpenFile) -> None:
        left: list[ArchivedRow | None] = list(file.rows)
        searched_for, found = [set(self._requests) for _ in left], []
        for view in file.views:
            table = view.table
            mask = archived_mask(self._archives.tx, self._traces.settings, table)
            for place, all_claims in enumerate(self._claimant.claims_on(view)):
                claims = {k: claim for k, claim in all_claims.items() if k in self._requests}
                if not (claims and (row := left[place])):
                    continue
                owner = min(
                    (k for k, claim in claims.items() if claim == Claim.THEIRS), default=None
                )
                new = after_erasure(table, mask, row) if owner else row
                if new and owner and not (table.entry.person or table.label in self._keep_owners):
                    new = new | {PEOPLE: erased_by(owner)}
                left[place] = new
                found += [(*each, place) for each in _outcomes(table, row, new, claims)]
                is_kept = table.entry.on_erasure == "keep"
                searched_for[place] -= {k for k, c in claims.items() if is_kept or c in _NO_COPY}
        for place, row in enumerate(left):
            found += [
                (*each, place) for each in self._copies(file.table, row or {}, searched_for[place])
            ]
        self._rewrite(file, [row for row in left if row])
        mask = archived_mask(self._archives.tx, self._traces.settings, file.table)
        for request, where, place in found:
            self.findings.keys[request][where].add(mask.shown(str(file.rows[place][KEY])))

    def _rewrite(self, file: OpenFile, rows: list[ArchivedRow]) -> None:
        if rows != file.rows and not self._preview:
            checksum = file.stored.folder.rewrite(file.stored.name.path, file.content, rows)
            self._archives.note_rewrite(file.stored, checksum, len(rows))

    def _copies(
        self, table: ArchivedTable, row: ArchivedRow, requests: set[UUID]
    ) -> Iterator[tuple[UUID, Place]]:
        for column, text in row.items():
            # Only release 0.2 named owners in the clear, as a list of strings.
            is_searched = column != KEY and (column != PEOPLE or str(text).startswith('["'))
            if text and is_searched and self._pattern.search(text):
                for request in requests_named_in(text, self._traces.matcher) & requests:
                    yield request, Place("copy", table.label, column)


def _outcomes(
    table: ArchivedTable, row: ArchivedRow, new: ArchivedRow | None, claims: Claims
) -> Iterator[tuple[UUID, Place]]:
    for request, claim in claims.items():
        if claim == Claim.UNDECIDED:
            yield request, Place("undecided", table.label)
        elif table.entry.on_erasure == "keep" and claim not in _NO_COPY:
            yield request, Place("kept", table.label)
        elif claim == Claim.THEIRS:
            if differs(row, new):
                yield request, Place("erased", table.label)
            for name in (name for name in table.unknown if new and new[name] is not None):
                yield request, Place("unknown column", table.label, name)


def _take_stock(tx: Transaction, scope: Scope, data_map: DataMap, *, sweep: bool) -> dict[str, str]:
    lock_archives(tx)
    return take_stock(Archives(tx, data_map, scope.archives), sweep=sweep)


def _is_applied(request: Request) -> bool:
    """Whether the person's live rows have been erased, with none waiting for a hold."""
    is_erased = request.receipt.erased_at or request.completed_at
    return request.type == "erasure" and bool(is_erased) and not request.receipt.held
