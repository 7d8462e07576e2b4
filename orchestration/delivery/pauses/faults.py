"""Why something did not go through, and whether the item or its path is to blame."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from orchestration.common.errors import NoAnswerError, ServiceError, StatusError

Blame = Literal[
    "item",  # the answer is about this item, which shows that the path works
    "unclear",  # such as a 500: the item's, unless it is one of a long run
    "likely_path",  # such as a 401: the path's, unless other items go through
    "path",  # no item could have gone through
]

_ABOUT_THE_ITEM = (409, 410, 413, 422)
_ABOUT_THE_SENDER = (401, 403, 407)
_WAIT_AFTER_A_BARE_429 = timedelta(seconds=5)


@dataclass(frozen=True, slots=True)
class Fault:
    blame: Blame
    cause: str  # in Upkeep's own words, so it is safe to log
    wait: timedelta = timedelta()  # what the other side asked for
    is_final: bool = False  # another attempt would change nothing
    needs_a_person: bool = False  # a login, token or certificate is wrong


class FaultError(ServiceError):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.cause)
        self.fault = fault


def fault_of_status(status: int, cause: str, wait: timedelta) -> Fault:
    """400 is unclear, since receivers also give it for a wrong signature or certificate."""
    if status == 429 or (status == 503 and wait):
        return Fault("path", cause, wait or _WAIT_AFTER_A_BARE_429)
    if status in _ABOUT_THE_SENDER:
        return Fault("likely_path", cause, wait, needs_a_person=True)
    blame: Blame = "item" if status in _ABOUT_THE_ITEM else "unclear"
    return Fault(blame, cause, wait, is_final=status == 410)


def fault_of(error: ServiceError) -> Fault:
    match error:
        case FaultError():
            return error.fault
        case StatusError():
            return fault_of_status(error.status, str(error), error.retry_after)
        case NoAnswerError(was_sent=False):
            return Fault("path", str(error))
    return Fault("unclear", str(error))
