"""Every check."""

from orchestration.audit.checks import Check
from orchestration.health.checks.evidence import evidence_checks
from orchestration.health.checks.orders import ORDERS_CHECK
from orchestration.health.checks.queues import queue_checks
from orchestration.presets import rule_checks
from orchestration.settings import Settings


def all_checks(settings: Settings) -> list[Check]:
    checks = [*rule_checks(settings), *queue_checks(), ORDERS_CHECK, *evidence_checks()]
    return [check for check in checks if not check.job or settings.job(check.job).enabled]
