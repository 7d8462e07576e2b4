"""What an officer notes or decides about a request."""

from orchestration.audit import record
from orchestration.audit.actions import Action
from orchestration.audit.hashing_keys import known_keys
from orchestration.common.errors import ConflictError, UsageError
from orchestration.data_map.identities import fingerprint
from orchestration.database import Transaction
from orchestration.privacy import erasure_records, register
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.in_text import identities_in
from orchestration.privacy.other_identifier import require_same_person
from orchestration.privacy.receipts import THE_HOLD, Acceptance, Receipt, State
from orchestration.privacy.register import Closed, Origin, Request, StepKind
from orchestration.privacy.scope import Scope
from orchestration.privacy.verdict.notes import read_notes
from orchestration.privacy.verdict.sought import Sought

MOST_CHARACTERS = 10_000
_ACTIONS: dict[StepKind, Action] = {
    "verified": "request_verified",
    "extended": "request_extended",
    "rejected": "request_rejected",
    "withdrawn": "request_withdrawn",
    "proposed": "erasure_proposed",
    "declined": "erasure_declined",
    "approved": "erasure_approved",
}


def verify(tx: Transaction, scope: Scope, name: str, how: str) -> Request:
    return note(
        tx, scope, _unfinished(tx, name), "verified", _needed(how, "say how it was checked")
    )


def extend(tx: Transaction, scope: Scope, name: str, reason: str) -> Request:
    request = _unfinished(tx, name)
    if request.last("extended"):
        raise ConflictError(f"{request.reference} has been extended already, which is allowed once")
    if request.due_at < tx.now():
        raise ConflictError(
            f"{request.reference} was due on {request.due_on}, and can be extended only until then"
        )
    request = note(tx, scope, request, "extended", _needed(reason, "an extension needs a reason"))
    register.store(tx, request := request.dated(scope.settings))
    return request


def reject(tx: Transaction, scope: Scope, name: str, reason: str) -> Request:
    return _close(tx, scope, name, "rejected", _needed(reason, "a refusal needs a reason"))


def withdraw(tx: Transaction, scope: Scope, name: str, remark: str) -> Request:
    return _close(tx, scope, name, "withdrawn", remark)


def propose(tx: Transaction, scope: Scope, wanted: Identifier, origin: Origin) -> Request:
    require_same_person(tx, scope, wanted, origin)
    request = register.enter(tx, scope, "erasure", wanted, origin)
    if request.state == "proposed":
        raise ConflictError(f"{request.reference} already waits for approval for this person")
    if request.state == "refused":
        raise ConflictError(f"{request.reference} has been approved already; retry or withdraw it")
    return note(tx, scope, request, "proposed", state="proposed")


def decline(tx: Transaction, scope: Scope, name: str, reason: str) -> Request:
    """The person still needs an answer, so the request stays open."""
    if (request := register.lock_request(tx, name)).state != "proposed":
        raise ConflictError(f"{request.reference} does not wait for approval")
    return note(tx, scope, request, "declined", reason, state="declined")


def accept(tx: Transaction, scope: Scope, name: str, reason: str) -> Request:
    """A named person takes responsibility for the copies that remain, or for a hold's delay."""
    request, actor = register.lock_request(tx, name), scope.actor
    if not (reason.strip() and actor.operator):
        raise UsageError("accepting needs a name and a reason")
    if request.state not in ("copies_remain", "held"):
        raise ConflictError(
            f"{request.reference} is {request.state}, so there is nothing to accept"
        )
    require_nobody_named(tx, scope, request, reason)
    receipt, places = request.receipt, request.receipt.unaccepted or [THE_HOLD]
    receipt.accepted.append(
        Acceptance(places=places, by=actor.operator, reason=reason, at=tx.now())
    )
    details = {request.type: request.id, "places": places}
    if request.type == "access":
        request = request.with_step(tx, actor, "answered")
    record(
        tx,
        actor,
        "access_accepted" if request.type == "access" else "erasure_accepted",
        details=details,
    )
    return erasure_records.store_receipt(tx, request, receipt, searched=True)


def note(
    tx: Transaction,
    scope: Scope,
    request: Request,
    what: StepKind,
    text: str = "",
    *,
    state: State | None = None,
) -> Request:
    """The text stays out of the audit trail, which every role reads."""
    require_nobody_named(tx, scope, request, text)
    request = request.with_step(tx, scope.actor, what, text.strip()).in_state(
        state or request.state
    )
    register.store(tx, request)
    key = "erasure" if _ACTIONS[what].startswith("erasure") else "request"
    record(tx, scope.actor, _ACTIONS[what], details={key: request.id})
    return request


def require_nobody_named(tx: Transaction, scope: Scope, request: Request, text: str) -> None:
    if len(text) > MOST_CHARACTERS or "\0" in text:
        raise UsageError(f"write at most {MOST_CHARACTERS:,} characters of text")
    if text and _names_person(tx, scope, request, text):
        raise UsageError("this text goes on the receipt, so it must not name the person")


def _close(tx: Transaction, scope: Scope, name: str, how: Closed, text: str) -> Request:
    request = _unfinished(tx, name)
    if request.was_carried_out:
        raise ConflictError(
            f"{request.reference} has been carried out, at least in part, and so cannot be {how}"
        )
    request = note(tx, scope, request.in_state(request.state, Receipt()), how, text, state=how)
    erasure_records.call_off(tx, request.id)
    return request


def _unfinished(tx: Transaction, name: str) -> Request:
    if (request := register.lock_request(tx, name)).completed_at:
        raise ConflictError(f"{request.reference} is {request.state} already")
    return request


def _needed(text: str, complaint: str) -> str:
    if not text.strip():
        raise UsageError(complaint)
    return text


def _names_person(tx: Transaction, scope: Scope, request: Request, text: str) -> bool:
    settings = scope.settings
    found = identities_in(text, {request.identifier_kind}, settings.privacy.phone_region)
    known = [fingerprint(key, each) for key in known_keys(settings).values() for each in found]
    if register.has_one_of(tx, request.id, known):
        return True
    waiting = erasure_records.list_erasures(tx, completed_too=False)
    if not (erasures := [each for each in waiting if each.id == request.id]):
        return False
    notes = {request.id: read_notes(tx, request.id)}
    return bool(Sought(Matcher(settings, erasures), notes).hits_in(text))
