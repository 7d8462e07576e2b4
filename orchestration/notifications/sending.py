"""What a channel is handed, and the ways in which it can fail."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from orchestration.errors import ServiceError, UpkeepError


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
    attempts_before_retry: int


class ChannelSender(Protocol):
    """Raises one of the errors below, or ServiceError if the channel is down."""

    seconds_between: float

    def send(self, message: OutgoingMessage) -> None: ...

    def close(self) -> None: ...


class RefusedForNowError(UpkeepError):
    """This message may go through later."""


class RefusedForGoodError(UpkeepError):
    """This message never will."""


class NotTheMessagesFaultError(ServiceError):
    """No message will go through for now, and none is to blame."""


class SettingsFaultError(NotTheMessagesFaultError):
    pass


class ThrottledError(NotTheMessagesFaultError):
    def __init__(self, text: str, wait: timedelta) -> None:
        super().__init__(text)
        self.wait = wait
