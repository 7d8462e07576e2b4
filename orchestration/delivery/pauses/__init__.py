"""One rule for all that Upkeep sends: a fault of the path pauses it, and costs its items nothing.

A path is what items share on their way out: a target on a receiver, a channel, the order service.
"""

from orchestration.delivery.pauses.assessment import Assessment, Attempt, Effect
from orchestration.delivery.pauses.faults import Fault, FaultError, fault_of, fault_of_status
from orchestration.delivery.pauses.paths import Path, PathState
from orchestration.delivery.pauses.pauses import Pauses

__all__ = [
    "Assessment",
    "Attempt",
    "Effect",
    "Fault",
    "FaultError",
    "Path",
    "PathState",
    "Pauses",
    "fault_of",
    "fault_of_status",
]
