"""Erasing with a second person."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from uuid import UUID

from orchestration.accounts.users import require_own_person
from orchestration.common.errors import ForbiddenError, UsageError
from orchestration.core.erasing import carried_out
from orchestration.core.mapped import parse_identifier, privacy_scope
from orchestration.core.obligations import exported_afterwards
from orchestration.core.session import Operations
from orchestration.database import Transaction
from orchestration.privacy import decisions, erasure, register
from orchestration.privacy.fingerprints import fingerprints_of
from orchestration.privacy.progress import ErasureReport, Progress
from orchestration.privacy.register import Origin, Request


class Proposals(Operations):
    """A proposal is a request in the state `proposed`."""

    def add(
        self,
        identifier: str,
        *,
        kind: str = "email",
        received: date | None = None,
        request: str | None = None,
    ) -> Request:
        """Nothing is erased yet, and of the identifier only keyed fingerprints are kept."""
        session, wanted = self._session, parse_identifier(self._session, identifier, kind)
        with (
            exported_afterwards(session),
            session.changing() as database,
            database.transaction() as tx,
        ):
            self._require_a_person(tx)
            return decisions.propose(tx, privacy_scope(session), wanted, Origin(received, request))

    def preview(
        self, proposal: UUID, identifier: str, *, kind: str = "email", only: Sequence[str] = ()
    ) -> ErasureReport:
        erase = self._approvable(proposal, identifier, kind, only)
        return erase(privacy_scope(self._session), preview=True)

    def approve(
        self, proposal: UUID, identifier: str, *, kind: str = "email", only: Sequence[str] = ()
    ) -> ErasureReport:
        """Carry the erasure out. This cannot be undone."""
        erase = self._approvable(proposal, identifier, kind, only)
        return carried_out(self._session, partial(erase, preview=False))

    def decline(self, proposal: UUID, reason: str = "") -> None:
        """The request stays open, until it is proposed again, refused or withdrawn."""
        session = self._session
        with (
            exported_afterwards(session),
            session.changing() as database,
            database.transaction() as tx,
        ):
            decisions.decline(tx, privacy_scope(session), proposal.hex, reason)

    def _approvable(
        self, proposal: UUID, identifier: str, kind: str, only: Sequence[str]
    ) -> "partial[ErasureReport]":
        session, wanted = self._session, parse_identifier(self._session, identifier, kind)
        with session.reading() as tx:
            request = register.find_request(tx, proposal.hex)
            is_theirs = register.has_one_of(tx, proposal, fingerprints_of(session.settings, wanted))
            proposed = request.last("proposed")
            if not (proposed and is_theirs and request.state == "proposed"):
                raise UsageError(f"{request.reference} is about somebody else, or no longer waits")
            if proposed.by == session.actor.operator:
                raise ForbiddenError("you proposed this erasure, so somebody else must approve it")
            self._require_a_person(tx, proposed.by)
        origin = Origin(reference=proposal.hex)
        return partial(
            erasure.erase,
            identifier=wanted,
            progress=Progress(),
            only=only,
            origin=origin,
            approves=proposed,
        )

    def _require_a_person(self, tx: Transaction, proposer: str | None = None) -> None:
        """An admin can make accounts and tokens, and must not be either of the two by them."""
        login = self._session.actor.login
        if not (login and self._session.settings.console.erasure_needs_second_person):
            return
        if login.method == "token":
            raise ForbiddenError("a token can neither propose nor approve an erasure")
        for name in filter(None, [login.name, proposer]):
            require_own_person(tx, name)
