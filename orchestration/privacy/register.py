"""The register of requests, from their receipt on. Fingerprints stand in for the person."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal, Self
from uuid import UUID, uuid4

from dateutil.relativedelta import relativedelta
from pydantic import AwareDatetime, Field, computed_field

from orchestration.audit import Actor, record
from orchestration.common.camel_case import CamelModel
from orchestration.common.errors import ConflictError, NotFoundError, UsageError
from orchestration.database import Queries, Transaction
from orchestration.privacy.fingerprints import fingerprints_of, new_erasure
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.receipts import THE_HOLD, Acceptance, Receipt, State, reference
from orchestration.privacy.scope import Scope
from orchestration.settings import Settings

SQL = Queries(__file__, "register.sql")
RequestType = Literal["erasure", "access"]
Closed = Literal["rejected", "withdrawn"]  # without having been carried out
StepKind = Literal[
    "entered", "verified", "extended", "proposed", "declined", "approved", "withheld", "answered",
    "rejected", "withdrawn", "dated", "reidentified",
]  # fmt: skip
NOT_BEGUN: tuple[State, ...] = ("entered", "proposed", "declined")
UNDER_WAY: tuple[State, ...] = ("open", "held", "copies_remain", "unconfirmed")  # of an erasure
# Asking again for the same identifier goes on with a request in one of these states.
_GOES_ON: dict[RequestType, tuple[State, ...]] = {
    "erasure": NOT_BEGUN,
    "access": ("entered", "refused", "copies_remain"),
}


class Step(CamelModel, frozen=True):
    """What somebody has done or decided. Its text must not name the person."""

    what: StepKind
    by: str
    at: AwareDatetime
    text: str = ""

    @property
    def identity(self) -> tuple[object, ...]:
        """An erasure may cut a name out of its text."""
        return self.what, self.by, self.at

    @property
    def words(self) -> str:
        known = {
            "verified": "Identity checked",
            "dated": "Day of receipt stated",
            "reidentified": "Another identifier given",
            "rejected": "Refused",
            "withheld": "Rows withheld",
            "withdrawn": "Withdrawal noted",
        }
        return known.get(self.what, self.what.capitalize())


class RegisterEntry(CamelModel):
    """What the register knows of a request, apart from its outcome."""

    id: UUID
    type: RequestType
    identifier_kind: str
    requested_by: str
    requested_at: AwareDatetime  # when it was entered
    received_on: date | None = None  # None: nobody has said, and so the day of entry counts
    due_on: date
    due_at: AwareDatetime
    steps: list[Step] = Field(default_factory=list)

    def last(self, what: StepKind) -> Step | None:
        return next((step for step in reversed(self.steps) if step.what == what), None)

    def with_step(self, tx: Transaction, actor: Actor, what: StepKind, text: str = "") -> Self:
        step = Step(what=what, by=actor.operator or "unknown", at=tx.now(), text=text)
        return self.model_copy(update={"steps": [*self.steps, step]})

    def dated(self, settings: Settings, received: date | None = None) -> Self:
        """With its due date worked out anew. It ends with the same day of a later month."""
        received = received or self.received_on
        months = relativedelta(months=3 if self.last("extended") else 1)
        due = (received or settings.day_of(self.requested_at)) + months
        end = settings.day_bounds(due, due)[1] - timedelta(seconds=1)
        return self.model_copy(update={"received_on": received, "due_on": due, "due_at": end})


class Request(RegisterEntry):
    completed_at: datetime | None = None
    state: State = "entered"
    receipt: Receipt = Field(default_factory=Receipt)
    run_id: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reference(self) -> str:
        return reference(self.id)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def approved_by(self) -> str | None:
        return step.by if (step := self.last("approved")) else None

    @property
    def decisions(self) -> list[Step]:
        return [step for step in self.steps if step.what not in ("entered", "answered")]

    @property
    def has_receipt(self) -> bool:
        """False before a request has begun, and for a request from release 0.1 or a restore."""
        was_answered_here = self.type == "access" and self.receipt.model_fields_set
        return self.receipt != Receipt() or bool(was_answered_here)

    @property
    def was_carried_out(self) -> bool:
        """At least in part."""
        done = self.receipt.erased or self.receipt.erased_at or self.receipt.handed_over
        return bool(done) or self.state == "open"

    @property
    def exceptions(self) -> list[Acceptance]:
        """What somebody has accepted, but for a hold's delay."""
        return [each for each in self.receipt.accepted if each.places != [THE_HOLD]]

    @property
    def is_late(self) -> bool:
        return (self.completed_at or datetime.now(UTC)) > self.due_at

    def in_state(self, state: State, receipt: Receipt | None = None) -> Self:
        is_over = state in ("done", "rejected", "withdrawn")
        completed_at = (self.completed_at or datetime.now(UTC)) if is_over else None
        shown = (receipt or self.receipt).model_copy(deep=True)
        return self.model_copy(
            update={"state": state, "receipt": shown, "completed_at": completed_at}
        )


@dataclass(frozen=True)
class Origin:
    """Where a request comes from."""

    received: date | None = None
    reference: str | None = None  # for a request entered before, perhaps by another identifier
    new_id: UUID | None = None  # for a request that is entered now
    resumes: bool = False  # `reference` is an erasure that may be under way


def enter(
    tx: Transaction, scope: Scope, kind: RequestType, wanted: Identifier, origin: Origin
) -> Request:
    """The unanswered request about this person, or else a new one."""
    settings, actor = scope.settings, scope.actor
    tx.lock("requests")
    known = _unanswered(tx, settings, kind, wanted, origin)
    request = known or _new(tx, scope, kind, wanted, origin.new_id or uuid4())
    if origin.received and origin.received > settings.day_of(request.requested_at):
        raise UsageError("a request cannot have been received after the day of its entry")
    # The day of a reminder must not put a deadline off.
    is_earlier = origin.received and origin.received < (request.received_on or date.max)
    if known and not (
        origin.resumes or has_one_of(tx, known.id, fingerprints_of(settings, wanted))
    ):
        request = request.with_step(tx, actor, "reidentified")
        record(tx, actor, "request_reidentified", details={"request": request.id})
    if not known or is_earlier:
        request = request.with_step(tx, actor, "dated") if known else request
        request = request.dated(settings, origin.received)
        details = {"request": request.id, "type": kind, "received_on": origin.received}
        record(tx, actor, "request_dated" if known else "request_entered", details=details)
    request = request.model_copy(update={"identifier_kind": wanted.kind})
    store(tx, request, new_erasure(settings, wanted, "", tx.now()).fingerprints)
    return request


def store(tx: Transaction, request: Request, fingerprints: Sequence[str] | None = None) -> None:
    """A finished request keeps no fingerprints here."""
    row = request.model_dump(mode="json", by_alias=False, exclude={"receipt"})
    receipt = request.receipt.model_dump_json() if request.has_receipt else "{}"
    given = None if fingerprints is None else list(fingerprints)
    tx.run(SQL.store, request=json.dumps(row), receipt=receipt, fingerprints=given)


def list_requests(
    tx: Transaction, *, state: str | None = None, limit: int | None = None, offset: int = 0
) -> list[Request]:
    """Newest first. The state `unfinished` stands for all but done, rejected and withdrawn."""
    return tx.fetch(Request, SQL.list, state=state, limit=limit, offset=offset)


def requests_open_between(tx: Transaction, since: datetime, until: datetime) -> list[Request]:
    return tx.fetch(Request, SQL.open_between, since=since, until=until)


def find_request(tx: Transaction, name: str) -> Request:
    start = name.strip().lower().removeprefix("req-").replace("-", "")
    found = tx.fetch(Request, SQL.find, start=start)
    if len(start) < 4 or not found:
        raise NotFoundError("there is no such request; `upkeep request list` has the references")
    if len(found) > 1:
        raise UsageError(f"several requests begin with {name}; give more of its id")
    return found[0]


def locked_request(tx: Transaction, request: UUID) -> Request | None:
    return tx.fetch_first(Request, SQL.lock, id=request)


def lock_request(tx: Transaction, name: str) -> Request:
    return tx.fetch_one(Request, SQL.lock, id=find_request(tx, name).id)


def first_erasure_about(
    tx: Transaction, kind: str, fingerprints: Sequence[str], states: Sequence[State]
) -> Request | None:
    known = {"kind": kind, "fingerprints": [*fingerprints], "states": [*states]}
    return tx.fetch_first(Request, SQL.about, type="erasure", **known)


def has_one_of(tx: Transaction, request: UUID, fingerprints: Sequence[str]) -> bool:
    return not {*fingerprints}.isdisjoint(fingerprints_in(tx, request))


def fingerprints_in(tx: Transaction, request: UUID) -> list[str]:
    return tx.value(SQL.fingerprints, id=request) or []


def without_run(tx: Transaction, limit: int) -> list[Request]:
    return tx.fetch(Request, SQL.without_run, limit=limit)


def note_run(tx: Transaction, requests: Sequence[Request], run_id: str | None) -> None:
    tx.run(SQL.note_run, ids=[request.id for request in requests], run_id=run_id)


def _unanswered(
    tx: Transaction, settings: Settings, kind: RequestType, wanted: Identifier, origin: Origin
) -> Request | None:
    if not origin.reference:
        known = {"kind": wanted.kind, "fingerprints": fingerprints_of(settings, wanted)}
        return tx.fetch_first(Request, SQL.about, type=kind, states=[*_GOES_ON[kind]], **known)
    request = lock_request(tx, origin.reference)
    if request.type != kind:
        raise ConflictError(f"{request.reference} asks for an {request.type}, and not an {kind}")
    if request.state not in (*_GOES_ON[kind], "refused", *UNDER_WAY * origin.resumes):
        raise ConflictError(f"{request.reference} is {request.state.replace('_', ' ')} already")
    return request


def _new(
    tx: Transaction, scope: Scope, kind: RequestType, wanted: Identifier, key: UUID
) -> Request:
    now, by = tx.now(), scope.actor.operator or "unknown"
    request = Request(
        id=key,
        type=kind,
        identifier_kind=wanted.kind,
        requested_by=by,
        requested_at=now,
        due_on=now.date(),
        due_at=now,
    )
    return request.with_step(tx, scope.actor, "entered")
