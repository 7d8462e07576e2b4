"""Carries erasures into the archives that rules have written."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from uuid import UUID

from orchestration.audit.masking import behind
from orchestration.data_map.archives.files import KEY, ArchivedRow
from orchestration.data_map.archives.holds import ArchivedHolds
from orchestration.data_map.archives.inserting import Refusals
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.reading import OpenFile, Reader
from orchestration.data_map.archives.record import (
    PATIENT,
    ArchiveRecord,
    has_folders,
    lock_archives,
)
from orchestration.data_map.archives.rewriting import Rewriter
from orchestration.data_map.archives.stocktaking import take_stock
from orchestration.data_map.archives.values import archived_values
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.files.queueing import FileQueue
from orchestration.data_map.holds import register
from orchestration.data_map.holds.protection import Protection
from orchestration.database import Transaction
from orchestration.privacy import recipients
from orchestration.privacy.archived_evidence import put_erased_on_record
from orchestration.privacy.archived_rows import after_erasure, archived_mask, differs
from orchestration.privacy.claims import Claim, Claimant
from orchestration.privacy.erasure_records import list_erasures
from orchestration.privacy.file_eraser import FileEraser, Findings, Place
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.people import Match
from orchestration.privacy.receipts import ARCHIVED
from orchestration.privacy.register import Request, list_requests
from orchestration.privacy.scope import Scope
from orchestration.privacy.traces import Traces
from orchestration.privacy.verdict.sought import Sought
from orchestration.settings import Settings


def for_each_person(look: Callable[[OpenFile], None]) -> Callable[[OpenFile], None]:
    def look_at_views(file: OpenFile) -> None:
        for view in file.views:
            look(view)

    return look_at_views


def has_archives(scope: Scope) -> bool:
    with scope.database.transaction(read_only=True) as tx:
        return bool(scope.archives) or has_folders(tx)


def archived_rows_with_masked_key(
    archives: ArchiveRecord, settings: Settings, masked: str
) -> list[Match]:
    reader, found = Reader(archives, {}, recorded_only=True), list[Match]()

    def look(file: OpenFile) -> None:
        keys = behind(settings, {masked}, (str(row[KEY]) for row in file.rows))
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
    sought: Sought | None = None,
) -> Findings:
    """Erase the rows of these requests, and search the others for what is `sought`."""

    def learn(tx: Transaction) -> Rewriter:
        lock_archives(tx)
        troubles = take_stock(ArchiveRecord(tx, data_map, scope.archives), sweep=not preview)
        reader = Rewriter(ArchiveRecord(tx, data_map, scope.archives), troubles, preview=True)
        Claimant(reader, traces).learn()
        traces.store(tx)
        if sought and not preview and (tables := _leading_outside(reader.archives, scope)):
            rehearsal = FileEraser(reader, traces, {*requests}, None, collects=tables)
            for request, rows in erase(reader, rehearsal).rows.items():
                _note_outside(tx, scope, data_map, traces.matcher, request, rows)
        return reader

    def erase(reader: Rewriter, eraser: FileEraser | None = None) -> Findings:
        eraser = eraser or FileEraser(reader, traces, {*requests}, sought)
        tx = reader.archives.tx
        tx.lock(register.LOCK, shared=True)
        reader.visit(eraser.give_up_shares, eraser.may_be_shared)
        if not (protection := Protection(tx, scope.entries)).is_empty:
            holds = ArchivedHolds(reader.archives, protection, traces.codec)
            holds.follow(reader, data_map.of_people)
            eraser.holds = holds
            reader.visit(for_each_person(partial(eraser.put_off_held, holds)))
        reader.visit(eraser.erase)
        if sought:
            reader.note_old_versions()
        for each in reader.erased:
            place = Place("erased", each.table, each.column)
            eraser.findings.keys[each.request][place].update(each.keys)
        return replace(eraser.findings, not_searched=reader.causes)

    # This commits first: once a row's identifier is gone, nothing else leads to its other rows.
    with scope.database.transaction_that_keeps_locks(**PATIENT) as tx, tx.savepoint(undo=preview):
        first = learn(tx)
        if preview:
            return erase(first)
    with scope.database.transaction_that_keeps_locks(**PATIENT) as tx:
        lock_archives(tx)
        reader = Rewriter(ArchiveRecord(tx, data_map, scope.archives), {}, preview=False)
        reader.causes = first.causes
        put_erased_on_record(tx, scope.actor, findings := erase(reader))
        return findings


def apply_all_erasures(scope: Scope) -> list[str]:
    """Before a restore, since a file may be from a backup. Return why some were not read."""
    with scope.database.transaction(read_only=True) as tx:
        data_map, erasures = DataMap.load(tx, scope.entries), list_erasures(tx, completed_too=True)
        applied = {each.id for each in list_requests(tx) if _is_applied(each)}
    if not applied:
        return []
    traces = Traces(scope.settings, Matcher(scope.settings, erasures))
    return erase_in_archives(scope, data_map, traces, applied).not_searched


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


def _leading_outside(archives: ArchiveRecord, scope: Scope) -> set[str]:
    """The archived tables whose rows name files, or have values for a recipient."""
    sending = recipients.sending_tables(scope.settings, archives.data_map)
    views = (view for table in archives.tables for view in table.views)
    return {view.label for view in views if view.entry.files or view.label in sending}


def _note_outside(
    tx: Transaction,
    scope: Scope,
    data_map: DataMap,
    matcher: Matcher,
    request: UUID,
    rows: list[tuple[ArchivedTable, ArchivedRow]],
) -> None:
    """This must commit before a file is rewritten, which no rollback undoes."""
    for table, row in rows:
        for name in table.entry.files if table.entry.on_erasure != "keep" else ():
            FileQueue(request).add(tx, table.label, name, archived_values(table, name, [row]))
    values = recipients.values_in_archives(scope.settings, data_map, rows)
    recipients.ask(tx, scope, matcher, request, values, is_held=False)


def _is_applied(request: Request) -> bool:
    """Whether the person's live rows have been erased, with none waiting for a hold."""
    is_erased = request.receipt.erased_at or request.state == "done"
    return request.type == "erasure" and bool(is_erased) and not request.receipt.held
