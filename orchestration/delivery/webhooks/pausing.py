"""Applies the rule of `pausing` to dispatches. Their path is one target on one receiver."""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass

from orchestration.audit import Actor, record
from orchestration.database import Queries, Transaction
from orchestration.database.isolation import isolate_refusals
from orchestration.delivery.dead_letters.entries import NewEntry
from orchestration.delivery.dead_letters.resolution import withdraw
from orchestration.delivery.pauses import Assessment, Attempt, Effect, Path, Pauses
from orchestration.delivery.pauses.paths import paused_paths, probe_now
from orchestration.delivery.webhooks.addresses import receiver_for
from orchestration.delivery.webhooks.dead import dead_letter, new_entry
from orchestration.delivery.webhooks.model import Dispatch, DueRow, Result, Route, RowSummary, Tally
from orchestration.delivery.webhooks.rows import LockedRow, RowWriter, lock_rows
from orchestration.delivery.webhooks.source import Source
from orchestration.settings.durations import format_duration

SQL = Queries(__file__)
SWEEP = Queries(__file__, "sweep.sql")
_BATCH = 5000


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
        self._limits = source.settings.dispatch.pausing
        self._pauses = Pauses(source.settings, self._limits, actor)

    def assess(
        self, tx: Transaction, results: Sequence[Result], underway: Underway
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
            if refunds := sorted(set(found.refunds) - set(taken)):
                self._refund(tx, refunds, found)
            if found.gives_up_all:
                tally += self._give_up_all(tx, route, found.state.cause, taken)
            if found.is_expired and not self._queued(tx, route, but=[], limit=1):
                self._pauses.end(tx, path_of(route), "its rows were given up", alert=False)
        return tally

    def given_up(self, row: RowSummary, cause: str) -> NewEntry:
        period = format_duration(self._limits.give_up_after)
        return new_entry(row, "target_down", f"the target was paused for {period}: {cause}")

    def drop_outdated(self, tx: Transaction) -> set[Route]:
        """No claim reads the rows of a paused target, so none would notice that they changed."""
        if not tx.value(SWEEP.is_any_paused):
            return set()
        return set(tx.tuples(self._source.query(SWEEP.drop_outdated)))

    def review(self, tx: Transaction, changed: Set[Route]) -> None:
        """End the pauses that no row waits for, and probe those whose rows have `changed`."""
        for paused in paused_paths(tx, "dispatch"):
            route = paused.receiver, paused.target
            if not self._limits.enabled:
                self._pauses.end(tx, path_of(route), "pausing is switched off")
            elif not self._queued(tx, route, but=[], limit=1):
                self._pauses.end(tx, path_of(route), "no row waits for it any more")
            elif route in changed:
                probe_now(tx, path_of(route))

    def _has_more(
        self, tx: Transaction, route: Route, attempts: list[Attempt], underway: Underway
    ) -> bool:
        if any(each.route == route for each in underway.unfinished):
            return True
        tried = [attempt.item_id for attempt in attempts]
        return route in underway.wanted and bool(self._queued(tx, route, but=tried, limit=1))

    def _queued(self, tx: Transaction, route: Route, *, but: list[str], limit: int) -> list[str]:
        return tx.column(SWEEP.queued_for, **vars(path_of(route)), but=but, limit=limit)

    def _refund(self, tx: Transaction, ids: list[str], found: Assessment) -> None:
        source, since = self._source, found.state.failing_since
        # A row that a person has already retried or escalated is theirs.
        undecided = set(ids) - set(tx.column(SWEEP.decided_since, ids=ids, since=since))
        rows, _ = lock_rows(tx, source, undecided, wait=False)
        free = [row for row in rows.values() if row.is_unsettled]

        def give_back(some: Sequence[LockedRow]) -> None:
            lost = Counter(tx.column(SWEEP.refund, ids=[row.id for row in some], since=since))
            fewer = {row.id: row.attempts - lost[row.id] for row in some}
            RowWriter(source).reopen(tx, [r for r in some if lost[r.id]], "attempt_count", fewer)

        refused = {row.id for row, _ in isolate_refusals(tx, free, give_back)}
        if refunded := sorted({row.id for row in free} - refused):
            record(tx, self._actor, "refunded", table=source.table.label, keys=refunded)
            withdraw(tx, self._actor, "dispatch", source.table.label, refunded)

    def _give_up_all(self, tx: Transaction, route: Route, cause: str, taken: list[str]) -> Tally:
        tally = Tally()
        while ids := self._queued(tx, route, but=taken, limit=_BATCH):
            rows = tx.fetch(DueRow, self._source.query(SQL.read), ids=ids, inline=0)
            # A row whose URL has been corrected meanwhile is only taken out of the queue.
            same = [row for row in rows if (receiver_for(row.origin), row.target) == route]
            entries = [self.given_up(row, cause) for row in same]
            tally += dead_letter(tx, self._source, self._actor, entries)
            tx.run(SQL.dequeue, ids=ids)
        return tally
