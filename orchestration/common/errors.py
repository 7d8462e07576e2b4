"""Errors whose text Upkeep wrote itself, and which is therefore safe to log and store."""

from datetime import timedelta


class UpkeepError(Exception):
    """Something could not be done; the message says why."""


class UsageError(UpkeepError):
    """A setting or an argument is wrong."""


class NotFoundError(UpkeepError):
    """There is nothing with that id."""


class ConflictError(UpkeepError):
    """The thing is in a state that rules the request out."""


class ForbiddenError(UpkeepError):
    """The login was refused, or its roles do not allow this."""


class ServiceError(UpkeepError):
    """Another system failed or did not answer. Whether the request took effect is unknown."""


class NotApplicableError(UpkeepError):
    """A duty is switched off or has no table to work on. A reason to skip, not a failure."""


class MissingTableError(UpkeepError):
    """A table that the settings name is not there."""


class NoAnswerError(ServiceError):
    def __init__(self, text: str, *, was_sent: bool) -> None:
        super().__init__(text)
        self.was_sent = was_sent


class StatusError(ServiceError):
    def __init__(self, text: str, status: int, retry_after: timedelta) -> None:
        super().__init__(text)
        self.status, self.retry_after = status, retry_after
