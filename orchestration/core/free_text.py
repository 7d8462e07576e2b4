"""Who may read free text: an order's failure reason, a note, or why somebody paused or accepted.

Any of them may name a person, so it is for its author and for privacy officers.
"""

from orchestration.core.session import Session

WITHHELD = "(withheld: free text is for privacy officers)"


def may_read_free_text(session: Session, operation: str) -> bool:
    """Ask only where there is text by somebody else, because an officer's view goes on record."""
    if not (login := session.actor.login):
        return True
    if login.has("privacy_officer"):
        session.record_view(operation)
    return login.has("privacy_officer")
