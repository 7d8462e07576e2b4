"""Pauses a target that keeps failing, resumes it, or gives it up."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from orchestration import backoff
from orchestration.audit import Actor
from orchestration.database import Queries, Transaction
from orchestration.dispatch.dead import dead_letter, new_entry
from orchestration.dispatch.model import DueRow, Result, Tally
from orchestration.dispatch.source import Source
from orchestration.outbox import Alert, queue_alerts
from orchestration.settings.delivery import PausingSettings
from orchestration.settings.durations import format_duration

SQL = Queries(__file__)
SWEEP = Queries(__file__, "sweep.sql")

Target = tuple[str, str]  # receiver and workflow


@dataclass(frozen=True, slots=True)
class Pick:
    dispatch_id: str
    receiver: str
    target: str
    probes: int = 0


@dataclass(frozen=True)
class _Streak:
    receiver: str
    target: str
    failures: int
    paused: bool


@dataclass(frozen=True)
class Pauses:
    source: Source
    actor: Actor

    @property
    def _settings(self) -> PausingSettings:
        return self.source.settings.dispatch.pausing

    def forget_idle(self, tx: Transaction) -> None:
        settings = self._settings
        tx.run(SWEEP.forget_idle_targets, all=not settings.enabled, idle=settings.give_up_after)

    def load_streaks(self, tx: Transaction, receivers: list[str]) -> dict[str, dict[str, int]]:
        streaks: dict[str, dict[str, int]] = defaultdict(dict)
        # The threshold may have changed since; being paused is what counts.
        limit = self._settings.after_failures
        for row in tx.fetch(_Streak, SWEEP.streaks, receivers=receivers):
            streaks[row.receiver][row.target] = (
                limit if row.paused else min(row.failures, limit - 1)
            )
        return {receiver: streaks[receiver] for receiver in receivers}

    def store_streaks(self, tx: Transaction, streaks: Mapping[Target, int]) -> None:
        settings, alerts = self._settings, []
        for (receiver, target), failures in streaks.items():
            where = {"receiver": receiver, "target": target}
            facts = {"Target": target, "Receiver": receiver}
            if failures < settings.after_failures:
                if tx.value(SWEEP.end_streak, **where):
                    alerts.append(Alert("DISPATCH TARGET RECOVERED", facts, "Sending goes on."))
                if failures:
                    tx.run(SWEEP.set_streak, **where, failures=failures)
            elif not tx.value(SWEEP.set_streak, **where, failures=failures):
                tx.run(SWEEP.pause, **where, wait=settings.first_probe)
                advice = (
                    f"{failures} requests in a row failed. Its rows wait at no cost in attempts, "
                    f"and become dead letters after {format_duration(settings.give_up_after)}."
                )
                alerts.append(Alert("DISPATCH TARGET PAUSED", facts, advice))
        queue_alerts(tx, self.source.settings, self.actor, alerts)

    def note_probe(self, tx: Transaction, probe: Pick) -> None:
        settings = self._settings
        wait = backoff.exponential(settings.first_probe, probe.probes + 2, settings.slowest_probe)
        where = {"receiver": probe.receiver, "target": probe.target}
        tx.run(SWEEP.note_probe, **where, id=probe.dispatch_id, wait=wait)

    def expired(self, tx: Transaction, results: Iterable[Result]) -> list[Target]:
        """Honour what failed probes were told, and name the targets whose time is up."""
        return [
            (result.dispatch.receiver, result.dispatch.row.target)
            for result in results
            if result.dispatch.is_probe and result.target_is_down
            if tx.value(
                SWEEP.delay_probe,
                receiver=result.dispatch.receiver,
                target=result.dispatch.row.target,
                wait=result.retry_after,
                give_up_after=self._settings.give_up_after,
            )
        ]

    def give_up(self, tx: Transaction, targets: Sequence[Target]) -> Tally:
        tally = Tally()
        error = f"the target was paused for {format_duration(self._settings.give_up_after)}"
        for receiver, target in targets:
            where = {"receiver": receiver, "target": target}
            while ids := tx.column(SWEEP.queued_for_target, **where, limit=5000):
                rows = tx.fetch(DueRow, self.source.query(SQL.read), ids=ids, inline=0)
                dead = [new_entry(row, "target_down", error) for row in rows]
                tally += dead_letter(tx, self.source, self.actor, dead)
                tx.run(SQL.dequeue, ids=ids)
            tx.run(SWEEP.end_streak, **where)
        return tally
