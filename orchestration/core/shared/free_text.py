"""Who may read free text: an order's failure reason, a note, or why somebody paused or accepted.

Any of them may name a person, so it is for its author and for privacy officers.
"""

from dataclasses import replace
from typing import TypeVar

from orchestration.audit.records import Record
from orchestration.core.session import Session

WITHHELD = "(withheld: free text is for privacy officers)"
SomeRecord = TypeVar("SomeRecord", bound=Record)


def may_read_free_text(session: Session, operation: str) -> bool:
    """Ask only where there is text by somebody else, because an officer's view goes on record."""
    if not (login := session.actor.login):
        return True
    if login.has("privacy_officer"):
        session.record_view(operation)
    return login.has("privacy_officer")


def without_reason_for_pause(session: Session, record: SomeRecord) -> SomeRecord:
    """Release 0.2 put that reason on record, and a record cannot be changed."""
    is_by_hand = record.action.startswith("target_") and record.details.get("by")
    if session.actor.login and is_by_hand:
        return replace(record, details=record.details | {"cause": "by hand"})
    return record
