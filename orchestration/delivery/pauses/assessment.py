"""Decides what a series of attempts means for their items and their path. Nothing here writes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from orchestration.common import backoff
from orchestration.delivery.pauses.faults import Fault
from orchestration.delivery.pauses.paths import PathState
from orchestration.settings.delivery import PausingSettings

Effect = Literal[
    "done",
    "counted",  # the failure costs the item an attempt
    "uncounted",  # the item goes on waiting, at no cost
    "given_up",  # the path has been down for too long; the item becomes a dead letter
    "undecided",  # hand it in again, with the attempts that follow
]


class Attempt(NamedTuple):
    item_id: str
    fault: Fault | None = None
    is_probe: bool = False


@dataclass
class Assessment:
    settings: PausingSettings
    now: datetime
    state: PathState
    # By item: the cause of an earlier failure that was put down to the path.
    earlier_causes: Mapping[str, str] = field(default_factory=dict)
    effects: dict[str, Effect] = field(default_factory=dict)
    has_resumed: bool = False  # from a confirmed pause
    has_confirmed: bool = False
    refunds: list[str] = field(default_factory=list)  # items that get their attempts back
    gives_up_all: bool = False  # every item that waits would fail in the same way
    _undecided: dict[str, Fault] = field(default_factory=dict)

    def take(self, attempts: Iterable[Attempt], *, more_to_come: bool) -> None:
        """`attempts` are in the order in which they began."""
        for item_id, fault, is_probe in attempts:
            if fault is None or fault.blame == "item":
                self.effects[item_id] = "counted" if fault else "done"
                # What began before a pause says nothing about the path as it is now.
                if is_probe or not self.state.is_paused:
                    self._note_that_it_works()
            elif not self.state.is_paused:
                self._note_failure(item_id, fault)
            elif is_probe:
                self._note_failed_probe(item_id, fault)
            else:
                self.effects[item_id] = "uncounted"
        if not more_to_come:
            self._decide_short_run()

    def confirm(self, wait: timedelta = timedelta()) -> None:
        """Take the pause as proven, and put off the next probe."""
        state, settings = self.state, self.settings
        if not state.is_confirmed:
            self.has_confirmed = state.is_confirmed = True
            self.refunds, state.counted = state.counted, []
        state.probes += 1
        usual = backoff.exponential(settings.first_probe, state.probes, settings.slowest_probe)
        state.next_probe_at = self.now + max(usual, wait)

    @property
    def is_expired(self) -> bool:
        return is_expired(self.state, self.settings, self.now)

    def _note_that_it_works(self) -> None:
        for item_id, fault in self._undecided.items():
            self.effects[item_id] = "counted" if fault.blame == "unclear" else "uncounted"
        self._undecided.clear()
        self.has_resumed |= self.state.is_confirmed
        self.state = PathState(self.now)

    def _note_failure(self, item_id: str, fault: Fault) -> None:
        if fault.blame != "path" and self.earlier_causes.get(item_id) == fault.cause:
            # This item failed, another went through, and this item failed again in the same way.
            self._count(item_id)
            return
        self._undecided[item_id], self.effects[item_id] = fault, "undecided"
        in_a_row = self.state.failures + len(self._undecided)
        if fault.blame == "path" or in_a_row >= self.settings.after_failures:
            self._pause(fault)

    def _decide_short_run(self) -> None:
        for fault in self._undecided.values():
            if fault.blame == "likely_path":
                return self._pause(fault)
        for item_id, fault in self._undecided.items():
            self._count(item_id)
            self.state.failures += 1
            self.state.cause = fault.cause
        return self._undecided.clear()

    def _count(self, item_id: str) -> None:
        self.effects[item_id] = "counted"
        self.state.counted.append(item_id)

    def _pause(self, fault: Fault) -> None:
        """The first probe follows at once, so a short fault or a few bad items alert nobody."""
        state = self.state
        state.failures += len(self._undecided)
        self.effects |= dict.fromkeys(self._undecided, "uncounted")
        self._undecided.clear()
        state.cause, state.blame = fault.cause, fault.blame
        state.paused_at, state.next_probe_at = self.now, self.now + fault.wait
        if fault.wait > self.settings.slowest_probe:
            self.confirm(fault.wait)

    def _note_failed_probe(self, item_id: str, fault: Fault) -> None:
        self.state.cause, self.state.blame = fault.cause, fault.blame
        self.confirm(fault.wait)
        self.effects[item_id] = "given_up" if self.is_expired else "uncounted"
        if self.is_expired:
            # Unless all items are alike to this fault, each is tried before it is given up.
            self.gives_up_all |= fault.blame == "path"
            self.state.next_probe_at = self.now


def is_expired(state: PathState, settings: PausingSettings, now: datetime) -> bool:
    return state.paused_at is not None and now - state.paused_at >= settings.give_up_after
