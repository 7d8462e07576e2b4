"""What a check is. Checks read the data itself, never a job's report of it."""

from orchestration.audit.checks.check import Check, CheckContext, Checks, Finding

__all__ = ["Check", "CheckContext", "Checks", "Finding"]
