"""Decides which receivers a sweep leases, and keeps a queue for each."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from orchestration.delivery.webhooks.intake import ReadyWork
from orchestration.delivery.webhooks.receiver_queue import ReceiverQueue
from orchestration.delivery.webhooks.store import Reply, SweepBatch
from orchestration.settings.delivery import DispatchSettings

_TURN_SECONDS = 30  # how long a receiver is served while others wait for their turn
_MOST_WAITING = 4000
_MOST_WAITING_FOR_ONE = 500


class LeasedReceivers:
    def __init__(
        self, settings: DispatchSettings, new_queue: Callable[[str], ReceiverQueue]
    ) -> None:
        self.queues: dict[str, ReceiverQueue] = {}
        self._settings = settings
        self._new_queue = new_queue
        self._last_turn: dict[str, float] = {}

    @property
    def are_idle(self) -> bool:
        return all(queue.is_idle for queue in self.queues.values())

    @property
    def waiting(self) -> int:
        return sum(len(queue.waiting) for queue in self.queues.values())

    def expect_work(self, ready: ReadyWork) -> bool:
        others_will_share = 1 < ready.sweeps <= min(self._settings.max_sweeps, len(ready.targets))
        has_own = bool(ready.unleased or ready.targets.keys() & self.queues)
        return has_own or others_will_share or ready.has_more_soon

    def fill_in(self, batch: SweepBatch, ready: ReadyWork) -> None:
        """Add the receivers to lease and to release, and the rows to claim."""
        batch.lease = self._rebalance(ready, batch.taking_work)
        unstored = {result.dispatch.receiver for result in batch.results}
        deepest = min(_MOST_WAITING_FOR_ONE, _MOST_WAITING // max(len(self.queues), 1))
        for receiver, queue in list(self.queues.items()):
            is_over = queue.closing or receiver not in ready.targets
            if is_over and queue.is_idle and receiver not in unstored:
                batch.release.append(receiver)
                self._last_turn[receiver] = time.monotonic()
                del self.queues[receiver]
                continue
            if not queue.closing:
                batch.wants.append(queue.want(ready.targets.get(receiver, []), deepest))
            batch.unfinished += queue.unfinished()

    def take(self, reply: Reply) -> None:
        claimed = defaultdict(list)
        for dispatch in reply.claimed.dispatches:
            claimed[dispatch.receiver].append(dispatch)
        picked = Counter(reply.claimed.picked)
        for receiver, queue in self.queues.items():
            paused = {target for on, target in reply.claimed.paused if on == receiver}
            queue.feed(claimed[receiver], picked[receiver], paused)
        for receiver in reply.leased:
            self.queues[receiver] = self._new_queue(receiver)

    def _rebalance(self, ready: ReadyWork, taking_work: bool) -> list[str]:
        """Close the queues beyond this sweep's share, and return the receivers to ask for."""
        settings = self._settings
        sharing = max(1, min(ready.sweeps, settings.max_sweeps))
        share = min(math.ceil(len(ready.targets) / sharing), settings.max_receivers) * taking_work
        serving = [queue for queue in self.queues.values() if not queue.closing]
        if share:  # a queue with nothing to send is about to be released anyway
            serving = [queue for queue in serving if queue.receiver in ready.targets]
        for queue in serving[share:]:
            queue.close()
        candidates = [receiver for receiver in ready.unleased if receiver not in self.queues]
        room = max(share - len(serving), 0)
        if len(candidates) > room and share == settings.max_receivers:
            for queue in serving[: len(candidates) - room]:
                if time.monotonic() - queue.opened_at > _TURN_SECONDS:
                    queue.close()
        return sorted(candidates, key=lambda receiver: self._last_turn.get(receiver, 0))[:room]
