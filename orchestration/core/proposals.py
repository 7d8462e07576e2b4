"""Erasing with a second person."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from uuid import UUID

from orchestration.accounts.users import require_own_person
from orchestration.audit import record
from orchestration.core.mapped import parse_identifier, privacy_scope
from orchestration.core.obligations import exported_afterwards
from orchestration.core.session import Operations
from orchestration.database import Transaction
from orchestration.database.leases import Lease, leased
from orchestration.errors import ForbiddenError, UsageError
from orchestration.privacy import erasure, proposals
from orchestration.privacy.erasure import ErasureReport, Progress
from orchestration.privacy.fingerprints import Erasure
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.proposals import Proposal
from orchestration.privacy.receipts import reference


class Proposals(Operations):
    def waiting(self) -> list[Proposal]:
        with self._session.reading() as tx:
            return proposals.list_proposals(tx)

    def add(self, identifier: str, *, kind: str = "email") -> Proposal:
        """Nothing is erased yet, and of the identifier only keyed fingerprints are kept."""
        session, wanted = self._session, parse_identifier(self._session, identifier, kind)
        with session.changing() as database, database.transaction() as tx:
            self._require_a_person(tx)
            return proposals.propose(tx, session.settings, session.actor, wanted)

    def preview(
        self, proposal: UUID, identifier: str, *, kind: str = "email", only: Sequence[str] = ()
    ) -> ErasureReport:
        wanted = parse_identifier(self._session, identifier, kind)
        self._approvable(proposal, wanted)
        return erasure.erase(
            privacy_scope(self._session), wanted, Progress(), preview=True, only=only
        )

    def approve(
        self, proposal: UUID, identifier: str, *, kind: str = "email", only: Sequence[str] = ()
    ) -> ErasureReport:
        """Carry the erasure out. This cannot be undone."""
        session, wanted = self._session, parse_identifier(self._session, identifier, kind)
        with (
            exported_afterwards(session),
            session.changing() as database,
            self._alone_with(proposal) as lease,
        ):
            proposed = self._approvable(proposal, wanted)
            with lease.transaction() as tx:
                record(tx, session.actor, "erasure_approved", details={"erasure": proposal})
            scope = privacy_scope(session)
            report = erasure.erase(
                scope, wanted, Progress(), preview=False, only=only, proposed=proposed
            )
            with database.transaction() as tx:
                proposals.forget(tx, proposal)
        return report

    def decline(self, proposal: UUID) -> None:
        session = self._session
        with session.changing(), self._alone_with(proposal) as lease, lease.transaction() as tx:
            proposals.decline(tx, session.actor, proposal)

    def _alone_with(self, proposal: UUID) -> AbstractContextManager[Lease]:
        return leased(self._session.database, reference(proposal), timedelta(minutes=5))

    def _approvable(self, proposal: UUID, wanted: Identifier) -> Erasure:
        with self._session.reading() as tx:
            proposed = proposals.proposed_erasure(tx, self._session.settings, wanted)
        if not proposed or proposed.id != proposal:
            raise UsageError(f"{reference(proposal)} is about somebody else, or no longer waits")
        if proposed.requested_by == self._session.actor.operator:
            raise ForbiddenError("you proposed this erasure, so somebody else must approve it")
        with self._session.reading() as tx:
            self._require_a_person(tx, proposed.requested_by)
        return proposed

    def _require_a_person(self, tx: Transaction, proposer: str | None = None) -> None:
        """An admin can make accounts and tokens, and must not be either of the two by them."""
        login = self._session.actor.login
        if not (login and self._session.settings.console.erasure_needs_second_person):
            return
        if login.method == "token":
            raise ForbiddenError("a token can neither propose nor approve an erasure")
        for name in filter(None, [login.name, proposer]):
            require_own_person(tx, name)
