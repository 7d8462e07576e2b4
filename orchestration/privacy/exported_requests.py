"""The register as the obligations have it, so that a restore loses no deadline or withdrawal."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import FailFast

from orchestration.database import Transaction
from orchestration.privacy import erasure_records, register
from orchestration.privacy.receipts import State
from orchestration.privacy.register import NOT_BEGUN, SQL, RegisterEntry, Request, StepKind

_STATE_AFTER: dict[StepKind, State] = {
    "proposed": "proposed",
    "declined": "declined",
    "answered": "done",
    "rejected": "rejected",
    "withdrawn": "withdrawn",
}


class ExportedRequest(RegisterEntry):
    fingerprints: Annotated[tuple[str, ...], FailFast()] = ()

    @property
    def is_called_off(self) -> bool:
        return bool(self.last("rejected") or self.last("withdrawn"))

    def knows_more_than(self, other: Self) -> bool:
        return not {s.identity for s in self.steps} <= {s.identity for s in other.steps}

    def with_steps_of(self, other: Self) -> Self:
        """The dates are those of the copy that has a step which the other lacks."""
        newer = other if other.knows_more_than(self) else self
        steps = sorted(
            {s.identity: s for s in (*other.steps, *self.steps)}.values(), key=lambda step: step.at
        )
        return newer.model_copy(update={"steps": steps})


def export_requests(tx: Transaction) -> list[ExportedRequest]:
    return tx.fetch(ExportedRequest, SQL.for_obligations)


def restore_requests(tx: Transaction, given: Iterable[ExportedRequest]) -> None:
    """A lost erasure is opened afterwards, with its fingerprints."""
    known = {each.id: each for each in export_requests(tx)}
    for each in given:
        if each.id in known and not each.knows_more_than(known[each.id]):
            continue
        merged = each.with_steps_of(known.get(each.id, each))
        facts = {name: getattr(merged, name) for name in RegisterEntry.model_fields}
        request = (register.locked_request(tx, each.id) or Request(**facts)).model_copy(
            update=facts
        )
        for step in merged.steps:
            state = _STATE_AFTER.get(step.what)
            if state and state not in NOT_BEGUN:
                request = request.model_copy(update={"completed_at": step.at}).in_state(state)
            elif state and request.state in NOT_BEGUN:
                request = request.in_state(state)
        register.store(tx, request, () if request.completed_at else merged.fingerprints)
        if merged.is_called_off:
            erasure_records.call_off(tx, each.id)
