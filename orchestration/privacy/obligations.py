"""Holds, erasures and requests as a file, so that they outlive a restored backup."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, FailFast, Field, ValidationError

from orchestration.audit import record
from orchestration.common.errors import UsageError
from orchestration.data_map.holds.locating import renew_numbers
from orchestration.data_map.holds.register import Hold, list_holds, restore_holds
from orchestration.database import Transaction
from orchestration.privacy.candidates import Candidates
from orchestration.privacy.erasure_records import list_erasures, register_erasures
from orchestration.privacy.exported_requests import (
    ExportedRequest,
    export_requests,
    restore_requests,
)
from orchestration.privacy.fingerprints import Erasure, Matcher
from orchestration.privacy.people import as_rows, find_matches
from orchestration.privacy.readiness import map_for_request
from orchestration.privacy.receipts import Line, lines_of, reference
from orchestration.privacy.register import list_requests
from orchestration.privacy.scope import Scope
from orchestration.privacy.traces import Traces
from orchestration.settings.files import text_of

# Room for some 150,000 entries. Parsing takes memory for each value, however short it is.
MOST_BYTES = 100_000_000
_MOST_VALUES = 4_000_000


class Obligations(BaseModel):
    # Format 2 adds each hold's key columns, and each erasure's kind of identifier.
    # Format 3 adds the requests, and holds on people.
    format: Literal[1, 2, 3]
    holds: Annotated[list[Hold], FailFast()]
    erasures: Annotated[list[Erasure], FailFast()]
    requests: Annotated[list[ExportedRequest], FailFast()] = Field(default_factory=list)

    @property
    def called_off(self) -> set[UUID]:
        return {each.id for each in self.requests if each.is_called_off}

    def unknown_to(self, other: "Obligations") -> set[UUID]:
        """The entries that it lacks, and the holds that it has in an earlier place."""
        known = {hold.id: hold for hold in other.holds}
        holds = {h.id for h in self.holds if h.id not in known or h.has_moved_since(known[h.id])}
        erasures = {e.id for e in self.erasures} - {e.id for e in other.erasures} - other.called_off
        entered = {each.id: each for each in other.requests}
        requests = (
            r for r in self.requests if r.id not in entered or r.knows_more_than(entered[r.id])
        )
        return holds | erasures | {each.id for each in requests}

    def as_file(self) -> bytes:
        return self.model_dump_json(indent=2).encode()

    def with_newer(self, newer: "Obligations") -> "Obligations":
        """All entries of both. A release, a move or a fingerprint that `newer` lacks is kept."""
        holds = {hold.id: hold for hold in [*self.holds, *newer.holds]}
        holds |= {old.id: holds[old.id].completed_by(old) for old in self.holds}
        erasures = {erasure.id: erasure for erasure in self.erasures}
        for each in newer.erasures:
            both = {*each.fingerprints, *erasures.get(each.id, each).fingerprints}
            update = {"fingerprints": tuple(sorted(both)), "hints": ()}
            erasures[each.id] = each.model_copy(update=update)
        requests = {each.id: each for each in [*self.requests, *newer.requests]}
        requests |= {old.id: requests[old.id].with_steps_of(old) for old in self.requests}
        called_off = self.called_off | newer.called_off
        in_force = [each for each in erasures.values() if each.id not in called_off]
        return Obligations(
            format=3, holds=[*holds.values()], erasures=in_force, requests=[*requests.values()]
        )


def export_obligations(tx: Transaction) -> Obligations:
    holds, erasures = list_holds(tx, ended_too=True), list_erasures(tx, completed_too=True)
    return Obligations(format=3, holds=holds, erasures=erasures, requests=export_requests(tx))


def parse_obligations(content: bytes, name: str) -> Obligations:
    not_ours = f"{name} is not a file from `upkeep obligations export`"
    if len(content) > MOST_BYTES or content.count(b",") + content.count(b"[") > _MOST_VALUES:
        raise UsageError(
            f"{name} is over the limit of {MOST_BYTES // 10**6} MB and {_MOST_VALUES:,} values"
        )
    try:
        return Obligations.model_validate_json(text_of(content))
    except UnicodeError:
        raise UsageError(f"{not_ours}: it is not text") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise UsageError(f"{not_ours}: {place}: {first['msg']}") from None


def register_obligations(tx: Transaction, scope: Scope, given: Obligations) -> int:
    """Add the holds and erasures that the database lacks. Return the number of holds changed."""
    Matcher(scope.settings, given.erasures)  # a missing key must stop it before anything is written
    restored = restore_holds(tx, given.holds)
    renew_numbers(tx, scope.entries)
    restore_requests(tx, given.requests)
    # The file may be older than a withdrawal.
    called_off = export_obligations(tx).called_off
    register_erasures(tx, [each for each in given.erasures if each.id not in called_off])
    details = {"holds": restored, "erasures": [erasure.id for erasure in given.erasures]}
    record(tx, scope.actor, "obligations_applied", details=details)
    return len(restored)


def rows_of_finished(tx: Transaction, scope: Scope, given: Obligations) -> dict[str, list[Line]]:
    """By request, the rows that have the identifier of an erasure which is known to be finished.

    They came after it, unless the application's tables were restored without Upkeep's.
    """
    done = {each.id for state in ("done", "unconfirmed") for each in list_requests(tx, state=state)}
    if not (finished := [each for each in given.erasures if each.id in done]):
        return {}
    data_map = map_for_request(tx, scope)
    traces, found = Traces(scope.settings, Matcher(scope.settings, finished)), {}
    for request, matches in find_matches(tx, data_map, traces.matcher).items():
        others = Candidates(tx, data_map, traces, request).set_aside(matches)
        found[reference(request)] = [
            line
            for label, keys in as_rows({*matches} - others).items()
            if data_map.entries[label].on_erasure != "keep"
            for line in lines_of(tx, scope.settings, data_map.entries[label], keys)
        ]
    return {request: lines for request, lines in found.items() if lines}
