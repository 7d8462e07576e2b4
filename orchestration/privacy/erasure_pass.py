"""One pass through some erasures: first each person's rows, and then one search for them all."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from uuid import UUID

from orchestration.data_map.archives.record import PATIENT, ArchiveRecord, lock_archives
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.files.queueing import FileQueue
from orchestration.data_map.holds.protection import Protection
from orchestration.data_map.holds.register import LOCK as HOLDS
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.data_map.walk import Rows, Walk, add_rows, everything_of
from orchestration.database import Queries, Transaction
from orchestration.database.triggers import observed_writes
from orchestration.privacy import (
    erasure_records,
    own_copies,
    recipients,
    settling,
)
from orchestration.privacy.archived_owners import ArchivedOwners
from orchestration.privacy.candidates import Candidates, Sorted
from orchestration.privacy.cases import Case
from orchestration.privacy.erasing import ErasedRows, Eraser
from orchestration.privacy.erasure_evidence import announce, fill_in_receipt, put_on_record
from orchestration.privacy.fingerprints import Erasure, Matcher
from orchestration.privacy.held_people import extend_holds
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.people import (
    Match,
    as_rows,
    find_matches,
)
from orchestration.privacy.person import Person
from orchestration.privacy.progress import ErasureReport, Progress
from orchestration.privacy.receipts import Receipt
from orchestration.privacy.register import Request
from orchestration.privacy.row_ages import (
    Ages,
    content_names,
    key_name,
    rows_with_known_keys,
    sort_by_age,
)
from orchestration.privacy.scope import Scope
from orchestration.privacy.strays import StraySearch
from orchestration.privacy.traces import Traces
from orchestration.privacy.verdict.inspection import Inspection

SQL = Queries(__file__)


class ErasurePass:
    def __init__(
        self,
        scope: Scope,
        data_map: DataMap,
        erasures: Sequence[Erasure],
        preview: bool,
        is_old: Callable[[Match], bool] = lambda _: False,
        identifier: Identifier | None = None,
    ) -> None:
        """`is_old` names the rows that a person has ordered to be erased, whatever their age.

        A retry has no `identifier`.
        """
        self._scope, self._map, self._preview, self._is_old = scope, data_map, preview, is_old
        self._matcher = Matcher(scope.settings, erasures)
        self._identifier, self._traces = identifier, Traces(scope.settings, self._matcher)
        self._report = ErasureReport()
        self.previewed: Request | None = None  # as a preview would have entered it
        self._erased_so_far: Rows = defaultdict(set)

    def find(self, tx: Transaction, *, is_new: bool = False) -> dict[UUID, list[Match]]:
        found = find_matches(tx, self._map, self._matcher)
        by_key = () if is_new else rows_with_known_keys(tx, self._map, self._matcher)
        for request, match in by_key:
            if match.key not in as_rows(found[request])[match.table]:
                found[request].append(match)
        return found

    def choose(
        self,
        tx: Transaction,
        erasure: Erasure,
        identifier: Identifier,
        matches: Sequence[Match],
        only: Sequence[str],
    ) -> None:
        """The choice is stored with the request, so that a retry and a replay keep to it."""
        candidates = Candidates(tx, self._map, self._traces, erasure.id)
        candidates.choose(
            ArchiveRecord(tx, self._map, self._scope.archives), identifier, matches, only
        )
        candidates.sort(matches)

    def note_contents(self, tx: Transaction, erasure: Erasure, matches: Sequence[Match]) -> None:
        """By these fingerprints the rows are known as old if a restore brings them back."""
        keys = [key_name(match.table, match.key) for match in matches]
        if names := [*content_names(tx, self._map, matches).values(), *keys]:
            tx.run(SQL.add_fingerprints, id=erasure.id, more=self._matcher.learn(erasure, names))

    def note_identifier(self, tx: Transaction, erasure: Erasure) -> None:
        """A later pass leaves this time as it is, since the person may have come back by then."""
        if self._identifier:
            self._traces.learn_identifier(erasure.id, self._identifier, tx.value(SQL.clock))
            self._traces.store(tx)

    def note_decision(
        self, tx: Transaction, request: UUID, label: str, keys: Sequence[str]
    ) -> None:
        self._traces.learn_decision(request, label, list(keys), tx.now())
        self._traces.store(tx)

    def carry_out(self, matches: Mapping[UUID, list[Match]], progress: Progress) -> ErasureReport:
        scope, report = self._scope, self._report
        extend_holds(scope)
        cases = [self._erase(each, matches[each.id]) for each in self._matcher.erasures]
        report.requests = [case.as_request(searched=False) for case in cases]
        # A refused erasure changes nothing, not even a copy.
        erased = [case for case in cases if not case.result.refusal]
        if erased:
            progress.erased(report)
            StraySearch(scope, self._map, self._traces, erased, preview=self._preview).run(
                progress.searching
            )
        report.requests = [case.as_request(searched=True) for case in cases]
        return report if self._preview else settling.finished(scope, report)

    def _sort(
        self, tx: Transaction, erasure: Erasure, receipt: Receipt, matches: list[Match]
    ) -> tuple[list[Match], Ages, Sorted]:
        """The rows that are due, those that are too new, and those that are somebody else's."""
        candidates = Candidates(tx, self._map, self._traces, erasure.id)
        set_aside = candidates.set_aside(matches)
        matches = [match for match in matches if match not in set_aside]
        others = [match for match in matches if not self._is_old(match)]
        settings = self._scope.settings
        ages = sort_by_age(tx, settings, self._map, self._matcher, erasure, receipt, others)
        ordered = [*filter(self._is_old, matches)]
        # Rows that somebody has named one by one need no further choice.
        named = [] if self._identifier else ordered
        choice = candidates.sort([*ages.old, *(ordered if self._identifier else [])])
        # Another request with this identifier may have had its turn since the rows were found.
        ages.undecided = [
            match
            for match in (*ages.undecided, *choice.unknown)
            if match.key not in self._erased_so_far[match.table]
        ]
        return [*named, *choice.theirs], ages, replace(choice, set_aside=[*set_aside])

    def _erase(self, erasure: Erasure, matches: list[Match]) -> Case:
        scope = self._scope
        with (
            scope.database.transaction_that_keeps_locks(**PATIENT) as tx,
            tx.savepoint(undo=self._preview),
        ):
            # No batch is under way now, so each row is either live or in a recorded file.
            lock_archives(tx)
            tx.lock(HOLDS, shared=True)
            self.note_identifier(tx, erasure)
            archives, now = ArchiveRecord(tx, self._map, scope.archives), tx.value(SQL.clock)
            request = self.previewed or erasure_records.locked_erasure(tx, erasure.id)
            receipt, to_send = request.receipt.model_copy(deep=True), recipients.ValuesToSend()
            due, left, choice = self._sort(tx, erasure, receipt, matches)
            self.note_contents(tx, erasure, due)
            set_aside = as_rows(choice.set_aside)
            inspection = Inspection(tx, scope.settings, self._map, self._matcher, erasure.id)
            vouched = as_rows(match for match in due if not match.has_identifier)
            person = Person(archives, self._traces, erasure.id, set_aside, vouched)
            owners = ArchivedOwners(archives, self._traces, erasure.id)

            def learn(walk: Walk) -> None:
                self._traces.learn_live_rows(archives, erasure.id, walk.rows, now)
                inspection.before(walk)
                to_send.update(recipients.live_values(tx, scope.settings, self._map, walk.rows))

            further, written = Walk(), dict[str, bool]()
            if choice.question:
                result = ErasedRows(starts=as_rows(choice.in_question), refusal=choice.question)
            else:
                if owners.links:  # the archives are read before any row is locked
                    live = person.walk(person.confirm(as_rows(due)))
                    self._traces.learn_live_rows(archives, erasure.id, live.rows, now)
                    further = owners.walk_so_far(live, may_be_replayed=not receipt.erased_at)
                inspection.add_earlier_rows(further)
                protection = Protection(tx, scope.entries)
                eraser = Eraser(
                    tx, self._map, protection, Pseudonyms(scope.settings), FileQueue(erasure.id)
                )
                with observed_writes(tx) as written:
                    result = eraser.erase(person, as_rows(due), further, learn)
            self._traces.store(tx)
            for match in (*left.new, *left.undecided):
                self._traces.note_newer(erasure.id, archives.labels_of(match.table), match.key)
            changed = {} if result.refusal else result.walk.rows
            add_rows(self._erased_so_far, changed)
            own = [*(k for k in changed if changed[k]), *(link.member for link in result.cleared)]
            reached = {*self._report.reached_by_triggers, *written} - {
                self._map.table(k).label for k in own
            }
            self._report.reached_by_triggers = [] if result.refusal else sorted(reached)
            copies = own_copies.copies_about(tx, scope.settings, changed)
            receipt.own_copies += own_copies.blank_copies(tx, scope.actor, copies)
            receipt.candidates = choice.candidates
            undecided = as_rows(left.undecided)
            fill_in_receipt(tx, scope, self._map.entries, receipt, result, undecided, set_aside)
            if not result.refusal:
                inspection.after(person, result, further, receipt)
                sent = to_send if any(changed.values()) else {}
                recipients.ask(
                    tx, scope, self._matcher, erasure.id, sent, is_held=bool(receipt.held)
                )
            settling.add_outside(tx, scope, erasure.id, receipt)
            request = erasure_records.store_receipt(tx, request, receipt, searched=False)
            announce(tx, erasure.id, result)
            put_on_record(tx, scope, self._map.entries, erasure.id, result)
            newer = everything_of(
                tx, self._map, as_rows([*left.new, *left.undecided, *choice.set_aside])
            )
        return Case(
            erasure,
            request,
            receipt,
            result,
            newer,
            copies,
            owners.reader.causes,
            inspection.notes,
            inspection.walk,
        )
