"""Erasures that wait for a second person, who must give the same identifier."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from orchestration.audit import Actor, record
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.database import Queries, Transaction
from orchestration.errors import ConflictError, NotFoundError
from orchestration.privacy.fingerprints import Erasure, Matcher, new_erasure
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.receipts import reference
from orchestration.settings import Settings

SQL = Queries(__file__, "proposals.sql")


@dataclass(frozen=True)
class Proposal:
    """Once it is approved, it is the request with the same id and the same due date."""

    id: UUID
    identifier_kind: str
    requested_by: str
    requested_at: datetime
    due_at: datetime

    @property
    def reference(self) -> str:
        return reference(self.id)


def list_proposals(tx: Transaction) -> list[Proposal]:
    return tx.fetch(Proposal, SQL.proposals.format(waiting=SQL.waiting))


def proposed_erasure(tx: Transaction, settings: Settings, wanted: Identifier) -> Erasure | None:
    waiting = tx.fetch(Erasure, SQL.waiting)
    matcher, identities = Matcher(settings, waiting), wanted.identities(Pseudonyms(settings))
    ids = {request for identity in identities for request in matcher.requests_of(identity)}
    return next((each for each in waiting if each.id in ids), None)


def propose(tx: Transaction, settings: Settings, actor: Actor, wanted: Identifier) -> Proposal:
    tx.lock("proposed-erasures")
    if known := proposed_erasure(tx, settings, wanted):
        raise ConflictError(f"{reference(known.id)} already waits for approval for this person")
    erasure = new_erasure(settings, wanted, actor.operator or "unknown", tx.now())
    tx.run(SQL.propose, erasure=erasure.model_dump_json())
    record(tx, actor, "erasure_proposed", details={"erasure": erasure.id})
    return next(each for each in list_proposals(tx) if each.id == erasure.id)


def decline(tx: Transaction, actor: Actor, proposal: UUID) -> None:
    if proposal not in {each.id for each in list_proposals(tx)}:
        raise NotFoundError(f"{reference(proposal)} does not wait for approval")
    forget(tx, proposal)
    record(tx, actor, "erasure_declined", details={"erasure": proposal})


def forget(tx: Transaction, proposal: UUID) -> None:
    tx.run(SQL.forget, id=proposal)
