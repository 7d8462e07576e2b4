"""Answers an access request: finds the person's rows, live and archived, and registers it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from uuid import uuid4

from orchestration.audit import record
from orchestration.audit.masking import KeyMask, in_order
from orchestration.data_map.archives.record import PATIENT, Archives
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.walk import Walk
from orchestration.database import Queries
from orchestration.errors import ConflictError
from orchestration.privacy import receipts
from orchestration.privacy.access_file import Section, archived_sections, live_section, zipped
from orchestration.privacy.archived import ArchivedCopy, read_archives
from orchestration.privacy.archived_owners import ArchivedOwners
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.people import (
    Person,
    as_rows,
    find_matches,
    require_known_kind,
)
from orchestration.privacy.readiness import map_for_request, require_current_map
from orchestration.privacy.receipts import ARCHIVED, Line, Receipt, Request
from orchestration.privacy.scope import Scope
from orchestration.privacy.traces import FOR_EVER, Traces
from orchestration.wording import listed

SQL = Queries(__file__)
# What to do with archived rows that may be the person's, or somebody else's.
Undecided = Literal["ask", "include", "omit"]


@dataclass(frozen=True)
class _Found:
    walk: Walk
    masks: dict[str, KeyMask]
    sections: list[Section]
    in_archives: ArchivedCopy
    at: datetime


def hand_over(
    scope: Scope, wanted: Identifier, save: Callable[[bytes], None], undecided: Undecided = "ask"
) -> tuple[Request, bytes]:
    """The request goes on record only once `save` has taken the file."""
    require_current_map(scope.settings)
    traces = Traces(scope.settings, Matcher.for_looking_up(scope.settings, wanted))
    found, request = _decided(scope, wanted, traces, undecided), uuid4()
    walk, masks, sections, copy = found.walk, found.masks, found.sections, found.in_archives
    in_archives = archived_sections(copy.rows)
    receipt = Receipt(
        handed_over=[
            Line.of(masks[s.entry.label], walk.rows[s.entry.label], s.note).model_copy(
                update={"rows": len(s.cells)}
            )
            for s in sections
        ]
        + [Line(table=s.title, rows=len(s.cells), note=s.note) for s in in_archives],
        shared=[
            Line.of(masks[k], keys, "somebody else's too, and left out")
            for k, keys in walk.shared.items()
            if keys
        ],
        undecided=[
            Line.of_shown(label + ARCHIVED, keys, "may be somebody else's, and left out")
            for label, keys in copy.undecided.items()
        ],
    )
    content = zipped([*sections, *in_archives], receipt, receipts.reference(request), found.at)
    save(content)
    with scope.database.transaction() as tx:
        by = scope.actor.operator or "unknown"
        tx.run(
            SQL.register_access,
            id=request,
            kind=wanted.kind,
            by=by,
            receipt=receipt.model_dump_json(),
        )
        for line in receipt.handed_over:
            record(
                tx,
                scope.actor,
                "handed_over",
                table=line.table,
                keys=line.keys,
                details={"request": request, "rows": line.rows},
            )
        record(
            tx,
            scope.actor,
            "access_requested",
            details={"request": request, "undecided": undecided},
        )
        return receipts.find_request(tx, request.hex), content


def _decided(scope: Scope, wanted: Identifier, traces: Traces, undecided: Undecided) -> _Found:
    """Including a row on a guess would leak it, and omitting it would withhold it."""
    found = _find(scope, wanted, traces)
    while (doubtful := found.in_archives.undecided) and undecided == "include":
        for label, keys in doubtful.items():
            traces.learn_decision(traces.matcher.erasures[0].id, label, list(keys), FOR_EVER)
        found = _find(scope, wanted, traces)  # further rows may belong to these
    if doubtful and undecided != "omit":
        rows = (f"{label} {listed(in_order(keys), 5)}" for label, keys in doubtful.items())
        raise ConflictError(
            f"these archived rows may be this person's, or somebody else's: {'; '.join(rows)}. "
            "Look at them in their files, and ask again with --undecided include or omit"
        )
    return found


def _find(scope: Scope, wanted: Identifier, traces: Traces) -> _Found:
    matcher, request = traces.matcher, traces.matcher.erasures[0].id
    with scope.database.transaction(read_only=True, **PATIENT) as tx:
        data_map = map_for_request(tx, scope)
        require_known_kind(data_map, wanted.kind)
        person, archives = (
            Person(tx, data_map, matcher, request),
            Archives(tx, data_map, scope.archives),
        )
        starts = person.confirm(as_rows(find_matches(tx, data_map, matcher)[request]))
        walk = person.walk(starts)
        traces.learn_identifier(request, wanted, FOR_EVER)
        traces.learn_live_rows(archives, request, walk.rows, FOR_EVER)
        owners = ArchivedOwners(archives, traces, request)
        if owners.links:
            walk = person.walk(starts, owners.walk_so_far(walk))
            traces.learn_live_rows(archives, request, walk.rows, FOR_EVER)
        entries, now = data_map.entries, tx.now()
        masks = {k: mask_of(tx, scope.settings, entry.table) for k, entry in entries.items()}
        sections = [
            live_section(tx, e, keys) for k, e in entries.items() if (keys := walk.rows.get(k))
        ]
    in_archives = read_archives(scope, data_map, traces)
    owners.reader.require_all_was_read()
    return _Found(walk, masks, sections, in_archives, now)
