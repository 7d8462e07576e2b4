"""Answers an access request: writes the file, and only then puts the answer on record."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import IO
from uuid import UUID

from orchestration.audit import Actor, record
from orchestration.audit.actions import Action
from orchestration.common.errors import ConflictError, ServiceError, UsageError
from orchestration.database import Transaction
from orchestration.privacy import decisions, register
from orchestration.privacy.access_rows import AccessScope, OpenQuestionError, find_rows
from orchestration.privacy.other_identifier import require_same_person
from orchestration.privacy.progress import Progress
from orchestration.privacy.receipts import ARCHIVED, Line, Receipt
from orchestration.privacy.register import Origin, Request
from orchestration.privacy.reply.access_file import write_zip
from orchestration.privacy.reply.letters import Letters
from orchestration.privacy.scope import Scope

_REVIEWED_ROWS, _REVIEWED_CHARACTERS = 100, 500


@dataclass(frozen=True)
class AccessOrder:
    """What the officer has said, beside which rows are meant."""

    letters: Letters
    origin: Origin = field(default_factory=Origin)
    reason: str = ""  # for which rows are withheld
    is_draft: bool = False


@dataclass(frozen=True)
class Review:
    """The first rows of one table of an access file, each by the name that withholds it."""

    table: str
    size: int
    rows: list[tuple[str, dict[str, str]]]


def hand_over(
    scope: Scope, selection: AccessScope, order: AccessOrder, file: IO[bytes], progress: Progress
) -> Request:
    request = _entered(scope, selection, order)
    with ExitStack() as stack:
        stack.enter_context(_worded_disk_errors())
        try:
            found = find_rows(scope, selection, stack)
        except OpenQuestionError as question:
            cause = question.receipt.refused[0].note
            if not order.is_draft:
                _register(scope, request.id, selection, order, question.receipt)
                cause += f"\n{request.reference} is on record, and stays open."
            raise ConflictError(cause) from None
        receipt, collector = found.receipt, found.collector
        collector.add_named_files()
        receipt.handed_over += collector.attacher.lines(attached=True)
        receipt.not_reached += collector.attacher.lines(attached=False)
        progress.collected()
        if not order.is_draft:
            found.beyond.search(scope, receipt, progress.searching)
        request = request.in_state(request.state, receipt)
        write_zip(file, collector.contents, request, order.letters, is_draft=order.is_draft)
        file.flush()
    return request if order.is_draft else _register(scope, request.id, selection, order, receipt)


def review(scope: Scope, selection: AccessScope) -> list[Review]:
    with ExitStack() as stack:
        try:
            sections = find_rows(scope, selection, stack).collector.contents.sections
        except OpenQuestionError as question:
            raise ConflictError(question.receipt.refused[0].note) from None
        return [
            Review(
                title,
                section.size,
                [
                    (
                        f"{title}:{row.key}",
                        {k: v[:_REVIEWED_CHARACTERS] for k, v in row.cells.items() if v},
                    )
                    for row in islice(section, _REVIEWED_ROWS)
                ],
            )
            for title, section in sections.items()
        ]


@contextmanager
def _worded_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ServiceError(
            f"cannot write the file, or its parts in TMPDIR: {error.strerror}"
        ) from None


def _entered(scope: Scope, selection: AccessScope, order: AccessOrder) -> Request:
    """A preview of the registered request. A mistake in the order must leave no request behind."""
    if bool(selection.withhold) != bool(order.reason.strip()):
        raise UsageError("give both the rows to withhold and the reason for that, or neither")
    with scope.database.transaction() as tx, tx.savepoint(undo=True):
        require_same_person(tx, scope, selection.wanted, order.origin)
        return _enter(tx, scope, selection, order, order.origin)


def _enter(
    tx: Transaction, scope: Scope, selection: AccessScope, order: AccessOrder, origin: Origin
) -> Request:
    request = register.enter(tx, scope, "access", selection.wanted, origin)
    decisions.require_nobody_named(tx, scope, request, order.reason)
    return (
        request.with_step(tx, scope.actor, "withheld", order.reason.strip())
        if order.reason
        else request
    )


def _register(
    scope: Scope, key: UUID, selection: AccessScope, order: AccessOrder, receipt: Receipt
) -> Request:
    state, actor = receipt.state(searched=True), scope.actor
    with scope.database.transaction() as tx:
        request = _enter(tx, scope, selection, order, replace(order.origin, new_id=key))
        request = request.with_step(tx, actor, "answered") if state == "done" else request
        register.store(tx, request := request.in_state(state, receipt))
        details: dict[str, object] = {"request": request.id}
        for line in receipt.handed_over:
            _record_line(tx, actor, "handed_over", line, details | {"rows": line.rows})
        for line in receipt.withheld:
            _record_line(tx, actor, "withheld", line, details)
        action: Action = "access_refused" if receipt.refused else "access_requested"
        record(tx, actor, action, details=details | {"undecided": selection.undecided})
    return request


def _record_line(
    tx: Transaction, actor: Actor, action: Action, line: Line, details: dict[str, object]
) -> None:
    """An archived row's record goes under its table's own name, to join the rest of its history."""
    table = line.table.removesuffix(ARCHIVED)
    details = details | ({"archived": True} if table != line.table else {})
    record(tx, actor, action, table=table, keys=line.keys, details=details)
