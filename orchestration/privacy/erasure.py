"""Begins an erasure, or takes unfinished ones up again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from uuid import UUID

from orchestration.audit import record
from orchestration.audit.masking import spellings
from orchestration.common.errors import ConflictError
from orchestration.common.garbage import collecting_seldom
from orchestration.data_map.archives.record import lock_archives
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.database import Transaction
from orchestration.database.giving_way import patiently
from orchestration.database.keys import meant_by
from orchestration.database.problems import refuse_on_errors
from orchestration.privacy import (
    decisions,
    erasure_records,
    recipients,
    register,
)
from orchestration.privacy.erasing import erasing_problems
from orchestration.privacy.erasure_pass import ErasurePass
from orchestration.privacy.fingerprints import Erasure, Matcher, fingerprints_of, new_erasure
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.obligations_file import require_database_knows_all
from orchestration.privacy.other_identifier import require_same_person
from orchestration.privacy.people import (
    Match,
    require_known_kind,
)
from orchestration.privacy.progress import ErasureReport, Progress
from orchestration.privacy.readiness import map_for_request, require_current_map
from orchestration.privacy.receipts import ARCHIVED
from orchestration.privacy.register import Origin, Request, Step
from orchestration.privacy.scope import Scope
from orchestration.privacy.traces import Traces


@collecting_seldom()
def erase(
    scope: Scope,
    identifier: Identifier,
    progress: Progress,
    *,
    preview: bool,
    only: Sequence[str] = (),
    origin: Origin | None = None,
    approves: Step | None = None,
) -> ErasureReport:
    """A preview does the same in a transaction that it rolls back, and registers nothing.

    `approves` is the proposal that a second person has looked at.
    """
    require_current_map(scope.settings)
    data_map = patiently(partial(_checked_map, scope))
    require_known_kind(data_map, identifier.kind)
    begin = partial(
        _begin, scope, data_map, identifier, preview, only, origin or Origin(), approves
    )
    erasures, matches = patiently(begin)
    return erasures.carry_out(matches, progress)


def _begin(
    scope: Scope,
    data_map: DataMap,
    identifier: Identifier,
    preview: bool,
    only: Sequence[str],
    origin: Origin,
    approves: Step | None,
) -> tuple[ErasurePass, dict[UUID, list[Match]]]:
    """Find the person's rows, and register the request."""
    with scope.database.transaction() as tx:
        # A restore either ends before the search for the rows, or sees this request.
        lock_archives(tx, shared=True)
        require_same_person(tx, scope, identifier, origin)
        begun = _begun_before(tx, scope, identifier, only, origin)
        origin = replace(origin, reference=begun.id.hex, resumes=True) if begun else origin
        with tx.savepoint(undo=True):
            request = register.enter(tx, scope, "erasure", identifier, origin)
        erasure = begun or _new(tx, scope, identifier, request)
        is_ordered = attrgetter("has_identifier")
        erasures = ErasurePass(scope, data_map, [erasure], preview, is_ordered, identifier)
        matches = erasures.find(tx, is_new=not begun)
        ordered = [*filter(is_ordered, matches[erasure.id])]
        erasures.choose(tx, erasure, identifier, ordered, only)
        if preview:
            request.receipt.erased = []  # a preview shows only what is still to go
            erasures.previewed = request
        else:
            _register(tx, scope, erasure, identifier, replace(origin, new_id=erasure.id), approves)
            # Noted with the request, so that a retry after a crash still knows the rows.
            erasures.note_contents(tx, erasure, ordered)
            erasures.note_identifier(tx, erasure)
    return erasures, matches


def complete_waiting(
    scope: Scope,
    progress: Progress | None = None,
    *,
    only_held: bool = False,
    preview: bool = False,
) -> ErasureReport:
    """Take up the erasures that a hold, a refusal, a stray copy or a restore has left open."""
    with scope.database.transaction(read_only=True) as tx:
        waiting = erasure_records.list_erasures(tx, completed_too=False)
        if only_held:
            # An open one may be held too, and not say so yet.
            requests = register.list_requests(tx, state="unfinished")
            held = {each.id for each in requests if each.receipt.held or each.state == "open"}
            waiting = [each for each in waiting if each.id in held]
    if not waiting:
        return ErasureReport()
    erasures = ErasurePass(scope, patiently(partial(_checked_map, scope)), waiting, preview)
    with scope.database.transaction(read_only=True) as tx:
        matches = patiently(partial(erasures.find, tx))
    return erasures.carry_out(matches, progress or Progress())


def erase_undecided(
    scope: Scope, reference: str, table: str, keys: Sequence[str], progress: Progress
) -> ErasureReport:
    """A person has found these undecided rows to be what the request is about."""
    data_map = patiently(partial(_checked_map, scope))
    erasures, matches = patiently(partial(_decide, scope, data_map, reference, table, keys))
    return erasures.carry_out(matches, progress)


def _decide(
    scope: Scope, data_map: DataMap, reference: str, table: str, keys: Sequence[str]
) -> tuple[ErasurePass, dict[UUID, list[Match]]]:
    with scope.database.transaction() as tx:
        request = register.find_request(tx, reference)
        listed = {
            key for line in request.receipt.undecided if line.table == table for key in line.keys
        }
        keys = [
            next((k for k in meant_by(typed) if listed & {*spellings(scope.settings, [k])}), "")
            for typed in keys
        ]
        if request.completed_at or not all(keys):
            raise ConflictError(f"{request.reference} lists no such row of {table} as undecided")

        def is_old(match: Match) -> bool:
            names = spellings(scope.settings, [match.key])
            return match.table == table and not {*keys}.isdisjoint(names)

        waiting = [
            e for e in erasure_records.list_erasures(tx, completed_too=False) if e.id == request.id
        ]
        erasures = ErasurePass(scope, data_map, waiting, False, is_old)
        matches = erasures.find(tx)
        if table.endswith(ARCHIVED):
            erasures.note_decision(tx, request.id, table.removesuffix(ARCHIVED), keys)
        record(tx, scope.actor, "erasure_decided", details={"erasure": request.id})
    return erasures, matches


def _new(tx: Transaction, scope: Scope, identifier: Identifier, request: Request) -> Erasure:
    """The erasure is dated now, however long the request has waited, to cover all rows so far."""
    if request.state == "refused":
        raise ConflictError(f"{request.reference} was begun with another identifier or choice")
    erasure = new_erasure(scope.settings, identifier, request.requested_by, tx.now())
    return erasure.model_copy(update={"id": request.id})


def _register(
    tx: Transaction,
    scope: Scope,
    erasure: Erasure,
    identifier: Identifier,
    origin: Origin,
    approves: Step | None,
) -> None:
    request = register.enter(tx, scope, "erasure", identifier, origin)
    is_outdated = approves and (request.state, request.last("proposed")) != ("proposed", approves)
    if request.id != erasure.id or is_outdated:
        raise ConflictError(f"somebody else has just dealt with {request.reference}; look at it")
    if approves:
        decisions.note(tx, scope, request, "approved")
    erasure_records.register_erasures(tx, [erasure])
    record(tx, scope.actor, "erasure_requested", details={"erasure": erasure.id})


def _begun_before(
    tx: Transaction, scope: Scope, identifier: Identifier, only: Sequence[str], origin: Origin
) -> Erasure | None:
    """Asking again goes on with an unfinished erasure, unless that may be somebody else's."""
    settings, known = scope.settings, fingerprints_of(scope.settings, identifier)
    named = register.find_request(tx, origin.reference) if origin.reference else None
    entered = register.first_erasure_about(tx, identifier.kind, known, register.NOT_BEGUN)
    for each in erasure_records.erasures_about(tx, settings, identifier):
        if named and named.id != each.id:
            continue
        traces = Traces(settings, Matcher(settings, [each]))
        has_choice = traces.knows(each.id, "narrowed", "takes all")
        state = register.find_request(tx, each.id.hex).state
        if state == "refused" and not (only and has_choice):
            return each
        if state in register.UNDER_WAY and not (only or has_choice) and (named or not entered):
            return each
    return None


def _checked_map(scope: Scope) -> DataMap:
    with scope.database.transaction(read_only=True) as tx:
        require_database_knows_all(tx, scope.settings)
        data_map = map_for_request(tx, scope)
        refuse_on_errors(erasing_problems(tx, data_map, Pseudonyms(scope.settings)))
        refuse_on_errors(recipients.sending_problems(tx, scope.settings, data_map))
    return data_map
