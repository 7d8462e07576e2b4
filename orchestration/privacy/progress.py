"""What a request reports, while it runs and at its end."""

from collections.abc import Callable
from dataclasses import dataclass, field

from orchestration.privacy.receipts import Line
from orchestration.privacy.register import Request


@dataclass
class ErasureReport:
    requests: list[Request] = field(default_factory=list)  # each with its receipt
    reached_by_triggers: list[str] = field(default_factory=list)
    # By finished request, the rows that have its identifier again. Only `apply` looks for them.
    left_alone: dict[str, list[Line]] = field(default_factory=dict)


@dataclass(frozen=True)
class Progress:
    """`searching` comes before each step of the search, and after `erased` or `collected`."""

    erased: Callable[[ErasureReport], None] = lambda _: None
    searching: Callable[[str], None] = lambda _: None
    collected: Callable[[], None] = lambda: None
