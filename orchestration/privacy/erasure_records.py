"""What Upkeep keeps in order to carry an erasure out, to retry it, and to repeat it."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import get_args
from uuid import UUID

from orchestration.audit import Actor, record
from orchestration.common.errors import ConflictError
from orchestration.database import Queries, Transaction
from orchestration.privacy import register
from orchestration.privacy.fingerprints import Erasure, fingerprints_of
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.receipts import Line, Receipt, reference
from orchestration.privacy.register import Closed, Request
from orchestration.settings import Settings

SQL = Queries(__file__)


def register_erasures(tx: Transaction, erasures: Sequence[Erasure]) -> None:
    """An erasure that is already known only gains the fingerprints that it lacks."""
    rows = json.dumps([each.model_dump(mode="json") | {"hints": each.hints} for each in erasures])
    tx.run(SQL.open_requests, erasures=rows)
    tx.run(SQL.register_erasures, erasures=rows)


def list_erasures(tx: Transaction, *, completed_too: bool) -> list[Erasure]:
    """An erasure that waits only for files and recipients counts as complete here."""
    return tx.fetch(Erasure, SQL.erasures, all=completed_too)


def erasures_about(tx: Transaction, settings: Settings, wanted: Identifier) -> list[Erasure]:
    known = fingerprints_of(settings, wanted)
    return tx.fetch(Erasure, SQL.erasures_about, kind=wanted.kind, fingerprints=known)


def locked_erasure(tx: Transaction, key: UUID) -> Request:
    request = register.lock_request(tx, key.hex)
    if request.state in get_args(Closed):
        raise ConflictError(f"{request.reference} has just been {request.state}")
    return request


def store_receipt(
    tx: Transaction, request: Request, receipt: Receipt, *, searched: bool
) -> Request:
    """Lock the request first. Once it is done, what could hint at the person goes."""
    register.store(tx, request := request.in_state(receipt.state(searched=searched), receipt))
    if request.state == "done":
        tx.run(SQL.forget_hints, id=request.id)
    return request


def unfinished_before(tx: Transaction, request: Request) -> list[Line]:
    """An earlier erasure has removed the identifier, so only that one can find what it has left."""
    earlier = tx.column(SQL.unfinished_before, id=request.id, states=[*register.UNDER_WAY])
    note = "{}, for the same identifier, is unfinished; see to what that has left"
    return [Line(table="any table", rows=0, note=note.format(reference(each))) for each in earlier]


def call_off(tx: Transaction, request: UUID) -> None:
    tx.run(SQL.call_off, id=request)


def reopen_erasures(tx: Transaction, actor: Actor, since: datetime) -> list[str]:
    """Reopen the erasures that were completed since then, without files that are now back."""
    if reopened := tx.column(SQL.reopen_since, since=since):
        record(tx, actor, "erasure_reopened", details={"erasures": reopened})
    return reopened
