"""The targets of dispatches."""

from typing import Any

from fastapi import APIRouter

from orchestration.api.dependencies import CurrentUpkeep, Id, Once, Prose, acting_as
from orchestration.common.camel_case import CamelModel
from orchestration.delivery.webhooks.targets import Target

router = APIRouter(prefix="/targets", tags=["targets"])


class ByFields(CamelModel):
    by: Id


class PauseFields(ByFields):
    reason: Prose


class AllTargets(CamelModel):
    data: list[Target]


class OneTarget(CamelModel):
    data: Target


@router.get("")
def list_targets(upkeep: CurrentUpkeep) -> AllTargets:
    """Paused targets come first, and then those with the longest backlog."""
    return AllTargets(data=upkeep.targets.all())


@router.get("/{name:path}")
def read_target(name: Id, upkeep: CurrentUpkeep) -> OneTarget:
    """Backlog, age, success rate, latency, and the last cause of failure."""
    return OneTarget(data=upkeep.targets.get(name))


@router.post("/{name:path}/pause", response_model=OneTarget)
def pause_target(name: Id, given: PauseFields, upkeep: CurrentUpkeep, once: Once) -> Any:
    """Send nothing to the target until it is resumed. Its rows wait, and are never given up."""
    targets = acting_as(upkeep, given.by).targets
    return once(lambda: OneTarget(data=targets.pause(name, given.reason)))


@router.post("/{name:path}/resume", response_model=OneTarget)
def resume_target(name: Id, given: ByFields, upkeep: CurrentUpkeep, once: Once) -> Any:
    """End the target's pause, whether a person or failed requests caused it."""
    return once(lambda: OneTarget(data=acting_as(upkeep, given.by).targets.resume(name)))


@router.post("/{name:path}/probe", response_model=OneTarget)
def probe_target(name: Id, given: ByFields, upkeep: CurrentUpkeep, once: Once) -> Any:
    """Make the next probe due now. A sweep sends it, and resumes the target if it succeeds."""
    return once(lambda: OneTarget(data=acting_as(upkeep, given.by).targets.probe(name)))
