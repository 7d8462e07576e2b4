"""The audit trail, its hash chain, events, and the report built from them."""

from orchestration.audit.records import Origin, record

__all__ = ["Origin", "record"]
