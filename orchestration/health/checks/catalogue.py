"""Every check."""

from orchestration.audit.checks import Check
from orchestration.health.checks.evidence import EVIDENCE
from orchestration.health.checks.orders import ORDERS
from orchestration.health.checks.queues import DEAD_LETTERS, DISPATCHES, OUTBOX
from orchestration.presets import rule_checks
from orchestration.settings import Settings


def all_checks(settings: Settings) -> list[Check]:
    checks = [*rule_checks(settings), *DISPATCHES, *OUTBOX, *DEAD_LETTERS, *ORDERS, *EVIDENCE]
    return [check for check in checks if not check.job or settings.job(check.job).enabled]
