"""Cuts an erased person's names and numbers out of what officers have written in the register."""

from uuid import UUID

from orchestration.common.wording import with_spans_replaced
from orchestration.database import Transaction
from orchestration.privacy import register
from orchestration.privacy.register import SQL, Request
from orchestration.privacy.verdict.sought import Sought


def cut_out_names(tx: Transaction, sought: Sought, erasure: UUID) -> None:
    """A name is known only from the person's rows, so it could not be refused when it was typed."""

    def cut(text: str) -> str:
        hits = {hit for hit in sought.hits_in(text) if hit.request == erasure}
        spans = sought.spans_of(text, hits, is_about_them=True) if hits else set()
        return with_spans_replaced(text, spans, "[erased]")

    def without_names(request: Request) -> Request:
        changed = request.model_copy(deep=True)
        changed.steps = [step.model_copy(update={"text": cut(step.text)}) for step in request.steps]
        for acceptance in changed.receipt.accepted:
            acceptance.reason = cut(acceptance.reason)
        return changed

    for request in tx.fetch(Request, SQL.with_text):
        if without_names(request) != request:
            register.store(tx, without_names(register.lock_request(tx, request.id.hex)))
