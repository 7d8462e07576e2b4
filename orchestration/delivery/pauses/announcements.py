"""Tells people and programs that a path has paused or resumed."""

from typing import Literal

from orchestration.audit import Actor, record
from orchestration.audit.actions import Action
from orchestration.audit.events import Event, publish
from orchestration.database import Transaction
from orchestration.delivery.pauses.paths import Path
from orchestration.outbox import Alert
from orchestration.settings.delivery import PausingSettings
from orchestration.settings.durations import format_duration

PauseChange = Literal["paused", "resumed", "probe_requested"]
_ACTIONS: dict[PauseChange, Action] = {
    "paused": "target_paused",
    "resumed": "target_resumed",
    "probe_requested": "target_probe_requested",
}
ITEM = {"dispatch": "row", "outbox": "message", "order": "order"}
_EVENTS = {
    "paused": "TargetPaused",
    "resumed": "TargetResumed",
    "probe_requested": "TargetProbeRequested",
}


def put_on_record(
    tx: Transaction,
    actor: Actor,
    path: Path,
    change: PauseChange,
    cause: str,
    *,
    by_hand: bool = False,
) -> None:
    facts = {**vars(path), "cause": cause, "by": actor.operator if by_hand else None}
    # A person's reason may name somebody. Every role reads the trail, and it cannot be corrected.
    record(tx, actor, _ACTIONS[change], details=facts | ({"cause": "by hand"} if by_hand else {}))
    publish(tx, [Event(_EVENTS[change], facts)])


def pause_alert(path: Path, cause: str, settings: PausingSettings) -> Alert:
    facts = _facts(path) | {"Cause": cause}
    advice = (
        f"Its {ITEM[path.kind]}s wait at no cost in attempts, until a probe goes through. "
        f"If none has after {format_duration(settings.give_up_after)}, they become dead letters."
    )
    return {
        "dispatch": Alert("DISPATCH TARGET PAUSED", facts, advice, "upkeep target list"),
        "outbox": Alert("OUTBOX FAILING", facts, advice, "upkeep doctor"),
        "order": Alert("ORDERS PAUSED", facts, advice, "upkeep doctor"),
    }[path.kind]


def recovery_alert(path: Path, advice: str) -> Alert:
    return {
        "dispatch": Alert("DISPATCH TARGET RECOVERED", _facts(path), advice),
        "outbox": Alert("OUTBOX RECOVERED", _facts(path), advice),
        "order": Alert("ORDERS RECOVERED", _facts(path), advice),
    }[path.kind]


def _facts(path: Path) -> dict[str, str]:
    if path.kind == "outbox":
        return {"Channel": path.target}
    return {"Target": path.target} | ({"Receiver": path.receiver} if path.receiver else {})
