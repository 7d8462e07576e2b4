"""The audit trail, its hash chain, events, and the report built from them."""

from orchestration.audit.records import Actor, record

__all__ = ["Actor", "record"]
