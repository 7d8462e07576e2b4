"""Finds the rows that an access request is about, live and archived, or says what is in doubt."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Literal

from orchestration.audit.masking import in_order
from orchestration.common.wording import listed
from orchestration.data_map.archives.record import PATIENT, ArchiveRecord
from orchestration.data_map.walk import Rows, add_rows, everything_of
from orchestration.database.giving_way import patiently
from orchestration.privacy.archived_access import ArchivedCopy, read_archives
from orchestration.privacy.archived_evidence import add_to_receipt
from orchestration.privacy.archived_owners import ArchivedOwners
from orchestration.privacy.candidates import Candidates, Sorted
from orchestration.privacy.fingerprints import Matcher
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
    lines_of,
    refusal_of,
)
from orchestration.privacy.reply.collecting import Collector
from orchestration.privacy.reply.contents import Contents
from orchestration.privacy.reply.withholding import Withholding
from orchestration.privacy.scope import Scope
from orchestration.privacy.traces import FOR_EVER, Traces
from orchestration.privacy.verdict.beyond_access import BeyondAccess
from orchestration.privacy.verdict.leftovers import Leftovers
from orchestration.privacy.verdict.notes import Notes
from orchestration.privacy.verdict.sought import Sought, add_sought, as_sought
from orchestration.privacy.verdict.telling import telling_in

# What to do with archived rows that may be the person's, or somebody else's.
Undecided = Literal["ask", "include", "omit"]
_SHARED = "somebody else's too, and left out"


@dataclass(frozen=True)
class AccessScope:
    wanted: Identifier
    only: Sequence[str] = ()
    undecided: Undecided = "ask"
    withhold: Sequence[str] = ()


@dataclass(frozen=True)
class Found:
    collector: Collector
    receipt: Receipt
    in_archives: ArchivedCopy
    beyond: BeyondAccess


class OpenQuestionError(Exception):
    """Somebody has to decide something first. The receipt says what."""

    def __init__(self, receipt: Receipt) -> None:
        self.receipt = receipt


def find_candidates(scope: Scope, wanted: Identifier) -> list[Line]:
    """The rows to choose from, if the identifier may be that of several people."""
    traces = Traces(scope.settings, Matcher.for_looking_up(scope.settings, wanted))
    with scope.database.transaction(read_only=True) as tx:
        archives = ArchiveRecord(tx, map_for_request(tx, scope), scope.archives)
        return _sorted(archives, traces, AccessScope(wanted)).candidates


def find_rows(scope: Scope, selection: AccessScope, stack: ExitStack) -> Found:
    """No row is decided on a guess: including it could leak, and omitting it could withhold."""
    require_current_map(scope.settings)
    matcher = Matcher.for_looking_up(scope.settings, selection.wanted)
    traces = Traces(scope.settings, matcher, erases=False)
    find = partial(_find, scope, selection, traces, stack)
    found = patiently(find)
    while (doubtful := found.in_archives.undecided) and selection.undecided == "include":
        for label, keys in doubtful.items():
            traces.learn_decision(matcher.erasures[0].id, label, list(keys), FOR_EVER)
        found = patiently(find)  # further rows may belong to these
    if doubtful and selection.undecided != "omit":
        rows = (f"{label} {listed(in_order(keys), 5)}" for label, keys in doubtful.items())
        cause = (
            f"these archived rows may be this person's, or somebody else's: {'; '.join(rows)}. "
            "Look at them in their files, and ask again with --undecided include or omit"
        )
        raise OpenQuestionError(Receipt(refused=_archived_lines(doubtful, cause)))
    found.collector.withholding.require_all_was_found()
    _add_archives(found)
    return found


def _find(scope: Scope, selection: AccessScope, traces: Traces, stack: ExitStack) -> Found:
    request, settings = traces.matcher.erasures[0].id, scope.settings
    collector = Collector(settings, Contents(stack), Withholding(settings, selection.withhold))
    with scope.database.transaction(read_only=True, **PATIENT) as tx:
        data_map = map_for_request(tx, scope)

        def lines(rows: Rows, note: str) -> list[Line]:
            entries = data_map.entries.items()
            return [
                n
                for k, e in entries
                for n in lines_of(tx, scope.settings, e, rows.get(k, ()), note)
            ]

        archives = ArchiveRecord(tx, data_map, scope.archives)
        choice = _sorted(archives, traces, selection)
        if choice.question:
            refused = lines(as_rows(choice.in_question), choice.question)
            raise OpenQuestionError(Receipt(refused=refused, candidates=choice.candidates))
        set_aside = as_rows(choice.set_aside)
        person = Person(archives, traces, request, set_aside)
        walk = person.walk(starts := person.confirm(as_rows(choice.theirs)))
        traces.learn_identifier(request, selection.wanted, FOR_EVER)
        traces.learn_live_rows(archives, request, walk.rows, FOR_EVER)
        owners = ArchivedOwners(archives, traces, request)
        if owners.links:
            walk = person.walk(starts, owners.walk_so_far(walk))
            traces.learn_live_rows(archives, request, walk.rows, FOR_EVER)
        if refusal := person.refusal(walk):
            raise OpenQuestionError(Receipt(refused=refusal_of(lines(starts, refusal), refusal)))
        receipt, leftovers = Receipt(), Leftovers(tx, settings, data_map)
        for label, entry in data_map.entries.items():
            if keys := walk.rows.get(label) and collector.add_live(
                tx, data_map, entry, walk.rows[label]
            ):
                section = collector.contents.section(entry, label)
                [line] = lines({label: keys}, section.note)
                receipt.handed_over.append(line.model_copy(update={"rows": section.size}))
        receipt.not_reached = [*leftovers.pointers(walk.rows)]
        receipt.referring = [*leftovers.referring(walk.rows)]
        telling, notes = telling_in(tx, data_map, traces.matcher.region, walk.rows), Notes()
        add_sought(notes, as_sought(traces.matcher, request, telling))
        known = everything_of(tx, data_map, set_aside)
        add_rows(known, walk.rows, walk.shared)
        add_rows(walk.shared, set_aside)
        receipt.shared = lines(walk.shared, _SHARED)
    sought = Sought(traces.matcher, {request: notes.for_archives})
    in_archives = read_archives(scope, data_map, traces, sought, collector.add_archived)
    owners.reader.require_all_was_read()
    return Found(
        collector, receipt, in_archives, BeyondAccess(data_map, traces.matcher, notes, known)
    )


def _add_archives(found: Found) -> None:
    receipt, collector = found.receipt, found.collector
    archived = (
        each for each in collector.contents.sections.values() if each.title.endswith(ARCHIVED)
    )
    for section in archived:
        line = Line.of_shown(section.title, {row.key for row in section}, section.note)
        receipt.handed_over.append(line.model_copy(update={"rows": section.size}))
    receipt.shared += _archived_lines(found.in_archives.shared, _SHARED)
    receipt.withheld = [Line.of_shown(*each) for each in collector.withholding.keys.items()]
    receipt.undecided = _archived_lines(found.in_archives.undecided, OMITTED)
    for place, keys in found.in_archives.elsewhere.items():
        add_to_receipt(receipt, None, place, keys)


def _sorted(archives: ArchiveRecord, traces: Traces, selection: AccessScope) -> Sorted:
    tx, data_map = archives.tx, archives.data_map
    require_known_kind(data_map, selection.wanted.kind)
    request = traces.matcher.erasures[0].id
    matches = find_matches(tx, data_map, traces.matcher)[request]
    candidates = Candidates(tx, data_map, traces, request)
    candidates.choose(archives, selection.wanted, matches, selection.only)
    return candidates.sort(matches)


def _archived_lines(rows: Rows, note: str) -> list[Line]:
    return [Line.of_shown(label + ARCHIVED, keys, note) for label, keys in rows.items()]
