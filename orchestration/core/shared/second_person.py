"""Who may propose an erasure, and who may approve it."""

from collections.abc import Sequence
from functools import partial
from uuid import UUID

from orchestration.accounts.users import require_own_person
from orchestration.common.errors import ForbiddenError, UsageError
from orchestration.core.session import Session
from orchestration.core.shared.mapped import parse_identifier
from orchestration.database import Transaction
from orchestration.privacy import erasure, register
from orchestration.privacy.fingerprints import fingerprints_of
from orchestration.privacy.progress import ErasureReport, Progress
from orchestration.privacy.register import Origin


def approvable(
    session: Session, proposal: UUID, identifier: str, kind: str, only: Sequence[str]
) -> "partial[ErasureReport]":
    """The proposed erasure, if it is about this identifier and the actor may approve it."""
    wanted = parse_identifier(session, identifier, kind)
    with session.reading() as tx:
        request = register.find_request(tx, proposal.hex)
        is_theirs = register.has_one_of(tx, proposal, fingerprints_of(session.settings, wanted))
        proposed = request.last("proposed")
        if not (proposed and is_theirs and request.state == "proposed"):
            raise UsageError(f"{request.reference} is about somebody else, or no longer waits")
        if proposed.by == session.actor.operator:
            raise ForbiddenError("you proposed this erasure, so somebody else must approve it")
        require_a_person(session, tx, proposed.by)
    origin = Origin(reference=proposal.hex)
    return partial(
        erasure.erase,
        identifier=wanted,
        progress=Progress(),
        only=only,
        origin=origin,
        approves=proposed,
    )


def require_a_person(session: Session, tx: Transaction, proposer: str | None = None) -> None:
    """An admin can make accounts and tokens, and must not use them to be both people."""
    login = session.actor.login
    if not (login and session.settings.console.erasure_needs_second_person):
        return
    if login.method == "token":
        raise ForbiddenError("a token can neither propose nor approve an erasure")
    for name in filter(None, [login.name, proposer]):
        require_own_person(tx, name)
