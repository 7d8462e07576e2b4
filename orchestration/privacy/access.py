"""Answers an access request: finds the person's rows, live and archived, and registers it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from uuid import UUID, uuid4

from orchestration.audit import record
from orchestration.audit.masking import in_order
from orchestration.data_map.archives.record import PATIENT, Archives
from orchestration.data_map.walk import Rows, add_rows, everything_of
from orchestration.database import Queries
from orchestration.errors import ConflictError
from orchestration.privacy import receipts
from orchestration.privacy.access_file import Section, archived_sections, live_section, zipped
from orchestration.privacy.archived import ArchivedCopy, read_archives
from orchestration.privacy.archived_lines import add_to_receipt
from orchestration.privacy.archived_owners import ArchivedOwners
from orchestration.privacy.candidates import Candidates, Sorted
from orchestration.privacy.erasure import Progress
from orchestration.privacy.fingerprints import Matcher, fingerprints_of, new_erasure
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.people import (
    as_rows,
    find_matches,
    require_known_kind,
)
from orchestration.privacy.person import Person
from orchestration.privacy.readiness import map_for_request, require_current_map
from orchestration.privacy.receipts import (
    ARCHIVED,
    OMITTED,
    Line,
    Receipt,
    Request,
    lines_of,
    refusal_of,
)
from orchestration.privacy.scope import Scope
from orchestration.privacy.traces import FOR_EVER, Traces
from orchestration.privacy.verdict import large_objects
from orchestration.privacy.verdict.beyond_access import BeyondAccess
from orchestration.privacy.verdict.leftovers import Leftovers
from orchestration.privacy.verdict.notes import Notes
from orchestration.privacy.verdict.sought import add_sought, as_sought
from orchestration.privacy.verdict.telling import telling_in
from orchestration.wording import listed

SQL = Queries(__file__)
# What to do with archived rows that may be the person's, or somebody else's.
Undecided = Literal["ask", "include", "omit"]


@dataclass(frozen=True)
class _Found:
    sections: list[Section]
    receipt: Receipt
    in_archives: ArchivedCopy
    at: datetime
    large_objects: dict[int, bytes]
    beyond: BeyondAccess


class _OpenQuestionError(Exception):
    """Somebody has to decide something first. The receipt says what."""

    def __init__(self, receipt: Receipt) -> None:
        self.receipt = receipt


def hand_over(
    scope: Scope,
    wanted: Identifier,
    save: Callable[[bytes], None],
    undecided: Undecided = "ask",
    only: Sequence[str] = (),
    progress: Progress | None = None,
) -> tuple[Request, bytes]:
    """The request goes on record as answered only once `save` has taken the file."""
    require_current_map(scope.settings)
    traces = Traces(scope.settings, Matcher.for_looking_up(scope.settings, wanted), erases=False)
    with scope.database.transaction(read_only=True) as tx:
        known = fingerprints_of(scope.settings, wanted)
        request = tx.value(SQL.open_access, kind=wanted.kind, fingerprints=known) or uuid4()
    try:
        found = _decided(scope, wanted, traces, undecided, only)
    except _OpenQuestionError as question:
        registered = _register(scope, request, wanted, question.receipt, undecided)
        cause = question.receipt.refused[0].note
        raise ConflictError(
            f"{cause}\n{registered.reference} is on record, and stays open."
        ) from None
    receipt, copy = found.receipt, found.in_archives
    in_archives = archived_sections(copy.rows)
    receipt.handed_over += [
        Line(table=s.title, rows=len(s.cells), note=s.note) for s in in_archives
    ]
    receipt.undecided = _archived_lines(copy, OMITTED)
    for place, keys in copy.referring.items():
        add_to_receipt(receipt, None, place, keys)
    progress = progress or Progress()
    progress.collected()
    found.beyond.search(scope, receipt, progress.searching)
    content = zipped(
        [*found.sections, *in_archives],
        receipt,
        receipts.reference(request),
        found.at,
        found.large_objects,
    )
    save(content)
    return _register(scope, request, wanted, receipt, undecided), content


def find_candidates(scope: Scope, wanted: Identifier) -> list[Line]:
    """The rows to choose from, if the identifier may be that of several people."""
    traces = Traces(scope.settings, Matcher.for_looking_up(scope.settings, wanted))
    with scope.database.transaction(read_only=True) as tx:
        return _sorted(
            Archives(tx, map_for_request(tx, scope), scope.archives), traces, wanted, ()
        ).candidates


def _register(
    scope: Scope, request: UUID, wanted: Identifier, receipt: Receipt, undecided: Undecided
) -> Request:
    by, is_done = scope.actor.operator or "unknown", not (receipt.refused or receipt.unaccepted)
    with scope.database.transaction() as tx:
        fingerprints = (
            () if is_done else new_erasure(scope.settings, wanted, by, tx.now()).fingerprints
        )
        tx.run(
            SQL.register_access,
            id=request,
            kind=wanted.kind,
            by=by,
            receipt=receipt.model_dump_json(),
            fingerprints=list(fingerprints),
            is_done=is_done,
        )
        for line in receipt.handed_over:
            details = {"request": request, "rows": line.rows}
            record(
                tx, scope.actor, "handed_over", table=line.table, keys=line.keys, details=details
            )
        action = "access_refused" if receipt.refused else "access_requested"
        record(tx, scope.actor, action, details={"request": request, "undecided": undecided})
        return receipts.find_request(tx, request.hex)


def _decided(
    scope: Scope, wanted: Identifier, traces: Traces, undecided: Undecided, only: Sequence[str]
) -> _Found:
    """Including a row on a guess would leak it, and omitting it would withhold it."""
    found = _find(scope, wanted, traces, only)
    while (doubtful := found.in_archives.undecided) and undecided == "include":
        for label, keys in doubtful.items():
            traces.learn_decision(traces.matcher.erasures[0].id, label, list(keys), FOR_EVER)
        found = _find(scope, wanted, traces, only)  # further rows may belong to these
    if doubtful and undecided != "omit":
        rows = (f"{label} {listed(in_order(keys), 5)}" for label, keys in doubtful.items())
        cause = (
            f"these archived rows may be this person's, or somebody else's: {'; '.join(rows)}. "
            "Look at them in their files, and ask again with --undecided include or omit"
        )
        raise _OpenQuestionError(Receipt(refused=_archived_lines(found.in_archives, cause)))
    return found


def _find(scope: Scope, wanted: Identifier, traces: Traces, only: Sequence[str]) -> _Found:
    request = traces.matcher.erasures[0].id
    with scope.database.transaction(read_only=True, **PATIENT) as tx:
        data_map = map_for_request(tx, scope)

        def lines(rows: Rows, note: str) -> list[Line]:
            entries = data_map.entries.items()
            return [
                n
                for k, e in entries
                for n in lines_of(tx, scope.settings, e, rows.get(k, ()), note)
            ]

        archives = Archives(tx, data_map, scope.archives)
        choice = _sorted(archives, traces, wanted, only)
        if choice.question:
            refused = lines(as_rows(choice.in_question), choice.question)
            raise _OpenQuestionError(Receipt(refused=refused, candidates=choice.candidates))
        set_aside = as_rows(choice.set_aside)
        person = Person(archives, traces, request, set_aside)
        walk = person.walk(starts := person.confirm(as_rows(choice.theirs)))
        traces.learn_identifier(request, wanted, FOR_EVER)
        traces.learn_live_rows(archives, request, walk.rows, FOR_EVER)
        owners = ArchivedOwners(archives, traces, request)
        if owners.links:
            walk = person.walk(starts, owners.walk_so_far(walk))
            traces.learn_live_rows(archives, request, walk.rows, FOR_EVER)
        if refusal := person.refusal(walk):
            raise _OpenQuestionError(Receipt(refused=refusal_of(lines(starts, refusal), refusal)))
        sections = [
            live_section(tx, data_map, entry, keys)
            for label, entry in data_map.entries.items()
            if (keys := walk.rows.get(label))
        ]
        handed_over = [
            line.model_copy(update={"rows": len(section.cells)})
            for section in sections
            for line in lines({section.title: walk.rows[section.title]}, section.note)
        ]
        files, missing = large_objects.read(
            tx, {k for each in sections for k in each.large_objects}
        )
        handed_over += large_objects.lines_about(dict.fromkeys(files, "in the folder files"))
        leftovers = Leftovers(tx, scope.settings, data_map)
        not_reached = [*leftovers.pointers(walk.rows), *large_objects.lines_about(missing)]
        telling, notes = telling_in(tx, data_map, traces.matcher.region, walk.rows), Notes()
        add_sought(notes, as_sought(traces.matcher, request, telling))
        known = everything_of(tx, data_map, set_aside)
        add_rows(known, walk.rows, walk.shared)
        add_rows(walk.shared, set_aside)
        shared = lines(walk.shared, "somebody else's too, and left out")
        receipt = Receipt(handed_over=handed_over, shared=shared, not_reached=not_reached)
        receipt.referring, now = [*leftovers.referring(walk.rows)], tx.now()
    in_archives = read_archives(scope, data_map, traces)
    owners.reader.require_all_was_read()
    beyond = BeyondAccess(data_map, traces.matcher, notes, known)
    return _Found(sections, receipt, in_archives, now, files, beyond)


def _sorted(archives: Archives, traces: Traces, wanted: Identifier, only: Sequence[str]) -> Sorted:
    tx, data_map = archives.tx, archives.data_map
    require_known_kind(data_map, wanted.kind)
    request = traces.matcher.erasures[0].id
    matches = find_matches(tx, data_map, traces.matcher)[request]
    candidates = Candidates(tx, data_map, traces, request)
    candidates.choose(archives, wanted, matches, only)
    return candidates.sort(matches)


def _archived_lines(copy: ArchivedCopy, note: str) -> list[Line]:
    return [Line.of_shown(label + ARCHIVED, keys, note) for label, keys in copy.undecided.items()]
