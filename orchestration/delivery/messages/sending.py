"""A message on its way out, and what each channel's sender must do with it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from orchestration.delivery.dead_letters.entries import NewDeadLetter


@dataclass(frozen=True)
class OutgoingMessage:
    message_id: str
    kind: str
    body: str
    subject: str = ""
    recipient: str = ""


@dataclass(frozen=True)
class WaitingMessage:
    id: int
    message_id: str
    channel: str
    kind: str
    recipient: str
    recipient_id: str | None
    subject: str
    body: str
    is_digest: bool
    attempts: int
    attempts_before_retry: int  # and others that do not count towards the limit
    created_at: datetime

    def as_entry(self, cause: str, error: str) -> NewDeadLetter:
        details = {"template": self.kind, "recipient": self.recipient_id}
        return NewDeadLetter(
            str(self.id), self.channel, cause, error, self.attempts, details, self.created_at
        )


class ChannelSender(Protocol):
    """Raises ServiceError, from which `pausing.fault_of` tells what is to blame."""

    seconds_between: float

    def send(self, message: OutgoingMessage) -> None: ...

    def close(self) -> None: ...
