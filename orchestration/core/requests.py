"""The register of requests: entering one, deciding about it, and replying."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import partial
from uuid import UUID

from orchestration.common.errors import UsageError
from orchestration.core.arguments import Count, KeyText
from orchestration.core.operations import Operations, needs
from orchestration.core.shared.erasing import carried_out
from orchestration.core.shared.free_text import WITHHELD, may_read_free_text
from orchestration.core.shared.mapped import parse_identifier, privacy_scope
from orchestration.core.shared.obligations import exported_afterwards
from orchestration.core.shared.second_person import approvable, require_a_person
from orchestration.data_map.data_map import DataMap
from orchestration.database import Transaction
from orchestration.privacy import decisions, erasure, recipients, register, settling
from orchestration.privacy.people import require_known_kind
from orchestration.privacy.progress import ErasureReport, Progress
from orchestration.privacy.receipts import StateFilter
from orchestration.privacy.recipients import Asked
from orchestration.privacy.register import Origin, Request, RequestType
from orchestration.privacy.reply.letters import Letters, Subject
from orchestration.privacy.scope import Scope
from orchestration.settings.privacy import Language


class Requests(Operations):
    @needs("viewer")
    def find(
        self, *, state: StateFilter | None = None, limit: Count | None = None, offset: Count = 0
    ) -> list[Request]:
        """Newest first. The state `unfinished` stands for all but done, rejected and withdrawn."""
        with self._session.reading() as tx:
            found = register.list_requests(tx, state=state, limit=limit, offset=offset)
        return [self._without_others_reasons(request) for request in found]

    @needs("viewer")
    def get(self, reference: str) -> Request:
        with self._session.reading() as tx:
            request = register.find_request(tx, reference)
        hidden = self._without_others_reasons(request)
        may_read = hidden != request and may_read_free_text(self._session, "requests.get")
        return request if may_read else hidden

    @needs("privacy_officer")
    def add(
        self,
        request_type: RequestType,
        identifier: str,
        *,
        kind: str = "email",
        received: date | None = None,
    ) -> Request:
        """Enter a request, and do nothing about it yet. One that is unanswered is not doubled."""
        wanted = parse_identifier(self._session, identifier, kind)
        with self._deciding() as (tx, scope):
            require_known_kind(DataMap.load(tx, scope.entries), wanted.kind)
            return register.enter(tx, scope, request_type, wanted, Origin(received))

    @needs("privacy_officer")
    def propose(
        self,
        identifier: str,
        *,
        kind: str = "email",
        received: date | None = None,
        request: str | None = None,
    ) -> Request:
        """Enter an erasure that a second person must approve. Nothing is erased yet."""
        wanted = parse_identifier(self._session, identifier, kind)
        with self._deciding() as (tx, scope):
            require_a_person(self._session, tx)
            return decisions.propose(tx, scope, wanted, Origin(received, request))

    @needs("privacy_officer", records_view=True)
    def preview_proposal(
        self, proposal: UUID, identifier: str, *, kind: str = "email", only: Sequence[str] = ()
    ) -> ErasureReport:
        erase = approvable(self._session, proposal, identifier, kind, only)
        return erase(privacy_scope(self._session), preview=True)

    @needs("privacy_officer")
    def approve(
        self, proposal: UUID, identifier: str, *, kind: str = "email", only: Sequence[str] = ()
    ) -> ErasureReport:
        """Carry a proposed erasure out. This cannot be undone."""
        erase = approvable(self._session, proposal, identifier, kind, only)
        return carried_out(self._session, partial(erase, preview=False))

    @needs("privacy_officer")
    def decline(self, proposal: UUID, reason: str = "") -> None:
        """The request stays open, until it is proposed again, refused or withdrawn."""
        with self._deciding() as (tx, scope):
            decisions.decline(tx, scope, proposal.hex, reason)

    @needs("privacy_officer")
    def verify(self, reference: str, how: str) -> Request:
        """Note how the person's identity was checked."""
        with self._deciding() as (tx, scope):
            return decisions.verify(tx, scope, reference, how)

    @needs("privacy_officer")
    def extend(self, reference: str, reason: str) -> Request:
        """By two months. This is allowed once, within the first month."""
        with self._deciding() as (tx, scope):
            return decisions.extend(tx, scope, reference, reason)

    @needs("privacy_officer")
    def refuse(self, reference: str, reason: str) -> Request:
        """Close a request that has not been carried out. Its state becomes `rejected`."""
        with self._deciding() as (tx, scope):
            return decisions.reject(tx, scope, reference, reason)

    @needs("privacy_officer")
    def withdraw(self, reference: str, remark: str = "") -> Request:
        """Note that the person no longer wants it."""
        with self._deciding() as (tx, scope):
            return decisions.withdraw(tx, scope, reference, remark)

    @needs("privacy_officer")
    def accept(self, reference: str, reason: str) -> Request:
        """Take responsibility for the copies that remain, or for the delay that a hold causes."""
        with self._deciding() as (tx, scope):
            return decisions.accept(tx, scope, reference, reason)

    @needs("privacy_officer")
    def confirm(self, reference: str, recipient: str) -> Request:
        """Say, under your name, that a recipient has erased what it had."""
        if not (by := self._session.actor.operator):
            raise UsageError("confirming needs a name")
        with self._deciding() as (tx, scope):
            request = register.lock_request(tx, reference)
            recipients.confirm(tx, Asked(request.id, recipient), by)
            return settling.settle(tx, scope, request.id) or request

    def confirm_with_token(self, token: str) -> Asked:
        """For a recipient that has answered 202. The token was in its webhook."""
        with self._deciding() as (tx, scope):
            asked, message = recipients.asked_with(tx, token)
            register.locked_request(tx, asked.request)
            recipients.confirm(tx, asked, asked.recipient, message)
            settling.settle(tx, scope, asked.request)
            return asked

    @needs("privacy_officer")
    def letter(
        self, reference: str, *, about: Subject | None = None, language: Language | None = None
    ) -> str:
        """The reply as plain text, for you to print or send. Upkeep sends nothing itself."""
        return Letters(self._session.settings, {}, language).letter(self.get(reference), about)

    @needs("privacy_officer")
    def retry(self, progress: Progress | None = None) -> ErasureReport:
        """Take up every unfinished erasure again, and the files that rules have left."""

        def take_up(scope: Scope) -> ErasureReport:
            with scope.database.transaction(read_only=True) as tx:
                unconfirmed = register.list_requests(tx, state="unconfirmed")
            settling.remove_files(scope, None)
            earlier = settling.finished(scope, ErasureReport(requests=unconfirmed)).requests
            report = erasure.complete_waiting(scope, progress)
            again = {each.id for each in report.requests}
            return replace(
                report, requests=[*report.requests, *(r for r in earlier if r.id not in again)]
            )

        return carried_out(self._session, take_up)

    @needs("privacy_officer")
    def erase_undecided(
        self, reference: str, table: str, *keys: KeyText, progress: Progress | None = None
    ) -> ErasureReport:
        """Erase rows that a receipt lists as undecided, and that you know to be old."""
        self._session.require_erasing_alone()
        return carried_out(
            self._session,
            lambda scope: erasure.erase_undecided(
                scope, reference, table, keys, progress or Progress()
            ),
        )

    @contextmanager
    def _deciding(self) -> Iterator[tuple[Transaction, Scope]]:
        session = self._session
        with (
            exported_afterwards(session),
            session.writing() as tx,
        ):
            yield tx, privacy_scope(session)

    def _without_others_reasons(self, request: Request) -> Request:
        hidden, login = request.model_copy(deep=True), self._session.actor.login
        if not login:
            return request
        for acceptance in hidden.receipt.accepted:
            acceptance.reason = acceptance.reason if acceptance.by == login.name else WITHHELD
        hidden.steps = [
            step.model_copy(update={"text": WITHHELD})
            if step.text and step.by != login.name
            else step
            for step in hidden.steps
        ]
        return hidden
