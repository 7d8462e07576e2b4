"""What a check is. Checks read the data itself, never a job's report of it."""

from orchestration.audit.checks.check import Check, CheckContext, Finding, rows_of

__all__ = ["Check", "CheckContext", "Finding", "rows_of"]
