"""Collects every check, runs them, and alerts when one changes."""

from orchestration.health.checks.catalogue import all_checks
from orchestration.health.checks.evaluation import evaluate_checks, run_checks

__all__ = ["all_checks", "evaluate_checks", "run_checks"]
