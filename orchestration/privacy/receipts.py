"""The register of requests, and each one's receipt. Neither holds personal data."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal, Self
from uuid import UUID

from dateutil.relativedelta import relativedelta
from pydantic import Field, computed_field

from orchestration.audit import Actor, record
from orchestration.audit.hashing_keys import known_keys
from orchestration.audit.masking import KeyMask, in_order
from orchestration.camel_case import CamelModel
from orchestration.data_map.entries import Entry
from orchestration.data_map.identities import fingerprint
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Queries, Transaction
from orchestration.errors import ConflictError, NotFoundError, UsageError
from orchestration.privacy.fingerprints import Erasure, Matcher, fingerprints_of
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.in_text import identities_in
from orchestration.privacy.verdict.notes import read_notes
from orchestration.privacy.verdict.sought import Sought
from orchestration.settings import Settings

SQL = Queries(__file__)
MOST_KEYS = 100
ARCHIVED = " (archived)"  # after a table's name
OMITTED = "may be somebody else's, and left out"  # by the officer's choice, from an access

State = Literal["open", "held", "refused", "copies_remain", "done"]


class Line(CamelModel):
    """Some rows of one table."""

    table: str
    rows: int
    keys: list[str] = Field(default_factory=list)  # the first `MOST_KEYS`
    column: str | None = None
    note: str = ""

    @classmethod
    def of(
        cls, mask: KeyMask, keys: Collection[str], note: str = "", column: str | None = None
    ) -> Self:
        shown = mask.each(in_order(keys)[:MOST_KEYS])
        return cls(table=mask.table, rows=len(keys), keys=shown, note=note, column=column)

    @classmethod
    def of_shown(
        cls, table: str, keys: Collection[str], note: str = "", column: str | None = None
    ) -> Self:
        """For keys that have passed their mask already."""
        shown = in_order(keys)[:MOST_KEYS]
        return cls(table=table, rows=len(keys), keys=shown, note=note, column=column)

    @property
    def as_choice(self) -> str:
        """How `--only` names a candidate."""
        return f"{self.table}:{self.keys[0]}"

    @property
    def place(self) -> str:
        return f"{self.table}.{self.column}" if self.column else self.table


class Acceptance(CamelModel):
    places: list[str]
    by: str
    reason: str
    at: datetime


class Receipt(CamelModel):
    erased: list[Line] = Field(default_factory=list)
    handed_over: list[Line] = Field(default_factory=list)
    kept: list[Line] = Field(default_factory=list)
    held: list[Line] = Field(default_factory=list)
    shared: list[Line] = Field(default_factory=list)
    referring: list[Line] = Field(default_factory=list)  # the map says that they are not theirs
    refused: list[Line] = Field(default_factory=list)
    # One for each row, where the identifier may be that of several people.
    candidates: list[Line] = Field(default_factory=list)
    not_reached: list[Line] = Field(default_factory=list)
    # Rows that may be newer than the request, or somebody else's, so that a person must decide.
    undecided: list[Line] = Field(default_factory=list)
    not_searched: list[str] = Field(default_factory=list)
    left_out: list[Line] = Field(default_factory=list)  # of the search, each with its reason
    own_copies: int = 0
    accepted: list[Acceptance] = Field(default_factory=list)
    # Tables in which nothing waits any more. Rows that appear there later are new data.
    finished_tables: list[str] = Field(default_factory=list)
    erased_at: datetime | None = None

    @property
    def lines(self) -> list[tuple[str, Line]]:
        """Each with what became of its rows."""
        parts = ["erased", "handed_over", "kept", "held", "shared", "referring"]
        parts += ["refused", "undecided", "not_reached", "left_out"]
        lines = [(part.replace("_", " "), line) for part in parts for line in getattr(self, part)]
        return lines + [("candidate", line) for line in self.candidates]

    @property
    def found_nobody(self) -> bool:
        return not self.not_searched and all(
            what in ("not reached", "left out") for what, _ in self.lines
        )

    @property
    def unaccepted(self) -> list[str]:
        accepted = {place for each in self.accepted for place in each.places}
        lines = (*(line for line in self.undecided if line.note != OMITTED), *self.not_reached)
        places = dict.fromkeys([*(line.place for line in lines), *self.not_searched])
        return [place for place in places if place not in accepted]

    def state(self, *, searched: bool) -> State:
        if self.refused:
            return "refused"
        if searched and self.unaccepted:
            return "copies_remain"
        if self.held:
            return "held"
        return "done" if searched else "open"


class Request(CamelModel):
    id: UUID
    type: Literal["erasure", "access"]
    identifier_kind: str
    requested_by: str
    requested_at: datetime
    due_at: datetime
    completed_at: datetime | None
    state: State
    receipt: Receipt
    run_id: str | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reference(self) -> str:
        return reference(self.id)

    @property
    def is_late(self) -> bool:
        return (self.completed_at or datetime.now(UTC)) > self.due_at


def lines_of(
    tx: Transaction, settings: Settings, entry: Entry, keys: Collection[str], note: str = ""
) -> list[Line]:
    """None if there are no keys."""
    if not keys:
        return []
    return [Line.of(replace(mask_of(tx, settings, entry.table), table=entry.label), keys, note)]


def refusal_of(lines: list[Line], cause: str) -> list[Line]:
    """A refusal is on the receipt even if it names no row, or the request would count as done."""
    return lines or [Line(table="any table", rows=0, note=cause)]


def reference(request: UUID) -> str:
    return f"REQ-{request.hex[:10]}"


def as_request(erasure: Erasure, receipt: Receipt, state: State) -> Request:
    """For a request that is under way, or only previewed."""
    return Request(
        **erasure.model_dump(include={"id", "identifier_kind", "requested_by", "requested_at"}),
        type="erasure",
        due_at=erasure.requested_at + relativedelta(months=1),
        completed_at=datetime.now(UTC) if state == "done" else None,
        state=state,
        receipt=receipt.model_copy(deep=True),
        run_id=None,
    )


def list_requests(
    tx: Transaction, *, state: str | None = None, limit: int | None = None, offset: int = 0
) -> list[Request]:
    """Newest first. The state `unfinished` stands for all but `done`."""
    query = SQL.list_requests.format(requests=SQL.requests)
    return tx.fetch(Request, query, state=state, limit=limit, offset=offset)


def requests_open_between(tx: Transaction, since: datetime, until: datetime) -> list[Request]:
    return tx.fetch(
        Request, SQL.open_between.format(requests=SQL.requests), since=since, until=until
    )


def find_request(tx: Transaction, name: str) -> Request:
    start = name.strip().lower().removeprefix("req-").replace("-", "")
    found = tx.fetch(Request, SQL.find_request.format(requests=SQL.requests), start=start)
    if len(start) < 4 or not found:
        raise NotFoundError("there is no such request; `upkeep request list` has the references")
    if len(found) > 1:
        raise UsageError(f"several requests begin with {name}; give more of its id")
    return found[0]


def without_run(tx: Transaction, limit: int) -> list[Request]:
    return tx.fetch(Request, SQL.without_run.format(requests=SQL.requests), limit=limit)


def note_run(tx: Transaction, requests: Sequence[Request], run_id: str | None) -> None:
    tx.run(SQL.note_run, ids=[request.id for request in requests], run_id=run_id)


def register_erasures(tx: Transaction, erasures: Sequence[Erasure]) -> None:
    """One that is known already only gains the fingerprints that it lacks."""
    rows = [each.model_dump(mode="json") | {"hints": each.hints} for each in erasures]
    tx.run(SQL.register_erasures, erasures=json.dumps(rows))


def list_erasures(tx: Transaction, *, completed_too: bool) -> list[Erasure]:
    return tx.fetch(Erasure, SQL.erasures, all=completed_too)


def erasures_about(tx: Transaction, settings: Settings, wanted: Identifier) -> list[Erasure]:
    known = fingerprints_of(settings, wanted)
    return tx.fetch(Erasure, SQL.erasures_about, kind=wanted.kind, fingerprints=known)


def locked_receipt(tx: Transaction, request: UUID) -> Receipt:
    return Receipt.model_validate(tx.value(SQL.lock_receipt, id=request) or {})


def store_receipt(tx: Transaction, request: UUID, receipt: Receipt, *, searched: bool) -> None:
    state = receipt.state(searched=searched)
    tx.run(SQL.store_receipt, id=request, receipt=receipt.model_dump_json(), state=state)


def reopen_erasures(tx: Transaction, actor: Actor, since: datetime) -> list[str]:
    """Those that were completed since then, without some files that are now back."""
    if reopened := tx.column(SQL.reopen_since, since=since):
        record(tx, actor, "erasure_reopened", details={"erasures": reopened})
    return reopened


def accept(tx: Transaction, actor: Actor, settings: Settings, name: str, reason: str) -> Request:
    """A named person takes responsibility for the copies that remain, or for a hold's delay."""
    request = find_request(tx, name)
    if not (reason.strip() and actor.operator):
        raise UsageError("accepting needs a name and a reason")
    if request.state not in ("copies_remain", "held"):
        raise ConflictError(
            f"{request.reference} is {request.state}, so there is nothing to accept"
        )
    if _names_person(tx, settings, request, reason):
        raise UsageError("the reason goes on the receipt, so it must not name the person")
    receipt = locked_receipt(tx, request.id) if request.type == "erasure" else request.receipt
    places = receipt.unaccepted or ["the hold"]
    receipt.accepted.append(
        Acceptance(places=places, by=actor.operator, reason=reason, at=tx.now())
    )
    if request.type == "erasure":
        store_receipt(tx, request.id, receipt, searched=True)
    else:
        tx.run(SQL.complete_access, id=request.id, receipt=receipt.model_dump_json())
    details = {request.type: request.id, "places": places}
    record(tx, actor, f"{request.type}_accepted", details=details)
    return find_request(tx, name)


def _names_person(tx: Transaction, settings: Settings, request: Request, text: str) -> bool:
    if request.type == "access":
        found = identities_in(text, {request.identifier_kind}, settings.privacy.phone_region)
        known = [fingerprint(key, each) for key in known_keys(settings).values() for each in found]
        return (
            tx.value(SQL.open_access, kind=request.identifier_kind, fingerprints=known) is not None
        )
    erasures = [each for each in list_erasures(tx, completed_too=False) if each.id == request.id]
    notes = {request.id: read_notes(tx, request.id)}
    return bool(Sought(Matcher(settings, erasures), notes).hits_in(text))
