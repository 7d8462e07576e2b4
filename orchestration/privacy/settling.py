"""The last part of an erasure: its files and its recipients, which are outside the database."""

from dataclasses import replace
from uuid import UUID

from orchestration.audit import record
from orchestration.data_map.files.removing import FileRemover, RemovalOutcome, count_files
from orchestration.database import Transaction
from orchestration.delivery.dead_letters.resolution import close_recovered
from orchestration.outbox.messages import TABLE
from orchestration.privacy import erasure_records, recipients, register
from orchestration.privacy.progress import ErasureReport
from orchestration.privacy.receipts import FILES, MISSING, OUTSIDE, FileCounts, Line, Receipt
from orchestration.privacy.register import Request
from orchestration.privacy.scope import Scope

_PARTS: dict[RemovalOutcome, tuple[str, str]] = {
    "removed": ("removed", "from their folder"),
    "shared": ("shared", "another row names them too"),
    "waiting": ("waiting", "to be removed"),
    "missing": ("not_reached", MISSING),
    "outside": ("not_reached", OUTSIDE),
    "old versions": ("not_reached", "removed, but the bucket keeps old versions"),
}


def add_outside(tx: Transaction, scope: Scope, request: UUID, receipt: Receipt) -> None:
    """New confirmations go on record, and the values that they were sent are forgotten."""
    known, receipt.recipients = receipt.recipients, recipients.confirmations(tx, request)
    for asked in receipt.recipients:
        if asked.state == "confirmed" and asked not in known:
            details = {"erasure": request, "recipient": asked.recipient, "confirmed_by": asked.by}
            record(
                tx, replace(scope.actor, operator=asked.by), "recipient_confirmed", details=details
            )
    if receipt.recipients and (unsent := recipients.forget_confirmed_values(tx, request)):
        close_recovered(tx, scope.actor, "outbox", TABLE, unsent)
    receipt.files = FileCounts()
    for each in count_files(tx, request):
        part, note = _PARTS[each.outcome]
        note += f"; {each.last_error}" if each.last_error else ""
        line = Line(table=each.table_name, column=each.field + FILES, rows=each.files, note=note)
        getattr(receipt.files, part).append(line)


def remove_files(scope: Scope, request: UUID | None) -> None:
    FileRemover(scope.database, scope.settings, scope.entries, scope.actor).run(request)


def finished(scope: Scope, report: ErasureReport) -> ErasureReport:
    """With the requests as they stand once their files have been tried."""
    requests = []
    for request in report.requests:
        if request.receipt.files != FileCounts():
            remove_files(scope, request.id)
        with scope.database.transaction() as tx:
            requests.append(settle(tx, scope, request.id) or request)
    return replace(report, requests=requests)


def settle(tx: Transaction, scope: Scope, key: UUID) -> Request | None:
    """Bring the receipt up to date, and complete the request if nothing else is left."""
    request = register.locked_request(tx, key)
    if not request or request.completed_at or request.state == "open":
        return request
    add_outside(tx, scope, key, receipt := request.receipt.model_copy(deep=True))
    if receipt == request.receipt:
        return request
    return erasure_records.store_receipt(tx, request, receipt, searched=True)


def settle_all(scope: Scope) -> None:
    with scope.database.transaction(read_only=True) as tx:
        unfinished = register.list_requests(tx, state="unfinished")
    for request in unfinished:
        if request.receipt.recipients or request.receipt.files.waiting:
            with scope.database.transaction() as tx:
                settle(tx, scope, request.id)
