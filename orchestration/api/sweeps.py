"""The trigger that launches a sweep."""

from typing import Any

from fastapi import APIRouter

from orchestration.api.dependencies import CurrentUpkeep, Once, acting_as
from orchestration.common.camel_case import CamelModel

router = APIRouter(tags=["dispatches"])


class Launched(CamelModel):
    run_id: str
    url: str


@router.post("/jobs/retry_dispatches/runs", status_code=202, response_model=Launched)
@router.post("/webhook/mx-04-dispatch-doctor", status_code=202, response_model=Launched)
def launch_sweep(upkeep: CurrentUpkeep, once: Once) -> Any:
    """Launch a sweep, or name the one that is already starting or at work."""

    def launch() -> Launched:
        run_id = acting_as(upkeep, "API").dispatches.launch_sweep()
        return Launched(run_id=run_id, url=upkeep.settings.run_url(run_id))

    return once(launch, atomic=False)
