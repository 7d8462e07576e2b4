"""All that happened to a dispatch, an order or a message, in one list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from orchestration.console.wording import label
from orchestration.core import Upkeep
from orchestration.delivery.dead_letters.entries import Kind
from orchestration.delivery.dead_letters.views import HistoryStep

_AT_NO_COST = {
    "path_failed": "The receiver failed, which cost no attempt",
    "probe_failed": "A probe failed, which cost no attempt",
}
_RESTARTS = {"started": "it is running", "ended": "it has ended", "abandoned": "it was abandoned"}


@dataclass(frozen=True)
class Moment:
    at: datetime
    title: str
    detail: str
    tone: str
    run_id: str | None = None


def timeline(
    upkeep: Upkeep, kind: Kind, item_id: str, steps: Sequence[HistoryStep] = ()
) -> list[Moment]:
    """Newest first."""
    moments = [*_attempts(upkeep, kind, item_id), *map(_decision, steps)]
    return sorted(moments, key=lambda moment: moment.at)[::-1]


def _attempts(upkeep: Upkeep, kind: Kind, item_id: str) -> Iterator[Moment]:
    if kind == "dispatch":
        for each in upkeep.dispatches.attempts(item_id):
            title = _AT_NO_COST.get(each.outcome, f"Attempt {each.attempt}: {label(each.outcome)}")
            detail = f"{each.error or f'HTTP {each.http_status}'}, after {each.duration_ms:,} ms"
            yield Moment(each.at, title, detail, "warn" if each.error else "good", each.run_id)
    elif kind == "order":
        for restart in upkeep.deliveries.restarts(item_id):
            state = _RESTARTS.get(restart.step, "it is being prepared")
            detail = f"After {restart.cause or 'a failure'}; {state}"
            yield Moment(restart.at, f"Restart {restart.number}", detail, "warn")


def _decision(step: HistoryStep) -> Moment:
    if step.action == "opened":
        return Moment(step.at, f"Became dead letter {step.entry}", label(step.notes), "bad")
    title = label(step.action).capitalize() + (f" by {step.by}" if step.by else "")
    detail = [step.notes, *(f"Could not tell {who}." for who in step.not_told)]
    return Moment(step.at, title, "\n".join(filter(None, detail)), "accent")
