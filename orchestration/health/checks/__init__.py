"""Checks read the data itself, never a job's report of it."""

from orchestration.health.checks.catalogue import all_checks
from orchestration.health.checks.check import Check, Finding
from orchestration.health.checks.running import evaluate_checks, red_checks, run_checks

__all__ = ["Check", "Finding", "all_checks", "evaluate_checks", "red_checks", "run_checks"]
