"""Applies the rule of `pauses` to dispatches. Their path is one target on one receiver."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass

from orchestration.audit import Actor
from orchestration.database import Queries, Transaction
from orchestration.delivery.dead_letters.entries import NewDeadLetter
from orchestration.delivery.pauses import Assessment, Attempt, Effect, Path, Pauses
from orchestration.delivery.webhooks.dead import new_entry
from orchestration.delivery.webhooks.model import Dispatch, Route, RowSummary, SendResult, Tally
from orchestration.delivery.webhooks.source import Source
from orchestration.delivery.webhooks.waiting import WaitingRows, queued_for

SWEEP = Queries(__file__, "sweep.sql")


def path_of(route: Route) -> Path:
    return Path("dispatch", receiver=route[0], target=route[1])


@dataclass(frozen=True)
class Underway:
    """What the sweep still has to send, apart from the results at hand."""

    unfinished: Sequence[Dispatch]
    wanted: Set[Route]


class TargetPauses:
    def __init__(self, source: Source, actor: Actor) -> None:
        self._source = source
        self._actor = actor
        self._pauses = Pauses(source.settings, source.settings.dispatch.pausing, actor)

    def assess(
        self, tx: Transaction, results: Sequence[SendResult], underway: Underway
    ) -> tuple[dict[str, Effect], dict[Route, Assessment]]:
        """The effect on each row, and the assessments that `follow_up` needs."""
        failing = set(tx.tuples(SWEEP.failing_routes))
        failing |= {result.dispatch.route for result in results if result.fault}
        effects: dict[str, Effect] = {result.dispatch.row.id: "done" for result in results}
        attempts = defaultdict(list)
        for result in sorted(results, key=lambda each: each.started) if failing else ():
            dispatch, fault = result.dispatch, result.fault
            if dispatch.route in failing:
                attempts[dispatch.route].append(Attempt(dispatch.row.id, fault, dispatch.is_probe))
            if fault and fault.blame == "path" and fault.wait:
                tx.run(SWEEP.throttle, **vars(path_of(dispatch.route)), wait=fault.wait)
        assessments = {}
        for route, own in attempts.items():
            more = self._has_more(tx, route, own, underway)
            assessments[route] = self._pauses.assess(tx, path_of(route), own, more_to_come=more)
            effects |= assessments[route].effects
        return effects, assessments

    def follow_up(
        self, tx: Transaction, assessments: dict[Route, Assessment], underway: Underway
    ) -> Tally:
        """Give attempts back, or give rows up. The results must have been stored."""
        tally = Tally()
        for route, found in assessments.items():
            taken = [each.row.id for each in underway.unfinished if each.route == route]
            waiting = WaitingRows(tx, self._source, self._actor, path_of(route), taken)
            self._pauses.follow_up(tx, waiting.path, found, waiting)
            tally += waiting.tally
        return tally

    def given_up(self, row: RowSummary, cause: str) -> NewDeadLetter:
        return new_entry(row, "target_down", self._pauses.why_given_up("dispatch", cause))

    def drop_outdated(self, tx: Transaction) -> set[Route]:
        """No claim reads the rows of a paused target, so none would notice that they changed."""
        if not tx.value(SWEEP.is_any_paused):
            return set()
        return set(tx.tuples(self._source.query(SWEEP.drop_outdated)))

    def review(self, tx: Transaction, changed: Set[Route]) -> None:
        """End the pauses that no row waits for, and probe those whose rows have `changed`."""
        paths = {*map(path_of, changed)}
        self._pauses.review(
            tx, "dispatch", lambda path: bool(queued_for(tx, path)), lambda path: path in paths
        )

    def _has_more(
        self, tx: Transaction, route: Route, attempts: list[Attempt], underway: Underway
    ) -> bool:
        if any(each.route == route for each in underway.unfinished):
            return True
        tried = [attempt.item_id for attempt in attempts]
        return route in underway.wanted and bool(queued_for(tx, path_of(route), but=tried))
