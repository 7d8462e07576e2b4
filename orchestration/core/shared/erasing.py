"""What surrounds each operation that may carry an erasure out."""

from collections.abc import Callable
from dataclasses import replace

from orchestration.core.session import Session
from orchestration.core.shared.mapped import privacy_scope
from orchestration.core.shared.obligations import exported_afterwards
from orchestration.delivery.messages.delivery import tell_recipients
from orchestration.privacy.progress import ErasureReport
from orchestration.privacy.register import find_request
from orchestration.privacy.scope import Scope
from orchestration.privacy.settling import settle_all


def carried_out(session: Session, work: Callable[[Scope], ErasureReport]) -> ErasureReport:
    """An erasure's recipients are told at once. Any that does not answer is left to the outbox."""
    scope = privacy_scope(session)
    with session.changing() as database:
        with exported_afterwards(session):
            report = work(scope)
        if not any(request.receipt.recipients for request in report.requests):
            return report
        tell_recipients(database, session.settings, session.actor)
        settle_all(scope)
    with session.reading() as tx:
        return replace(report, requests=[find_request(tx, r.id.hex) for r in report.requests])
