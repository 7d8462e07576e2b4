"""The trigger: launches a sweep through Dagster's GraphQL API."""

import time
from contextlib import closing
from datetime import timedelta
from typing import Any

from fastapi import APIRouter

from orchestration.api.dependencies import CurrentUpkeep, Once
from orchestration.camel_case import CamelModel
from orchestration.database import Database
from orchestration.dispatch.backlog import live_sweeps
from orchestration.dispatch.source import JOB
from orchestration.errors import ServiceError
from orchestration.http import Caller
from orchestration.settings import Settings
from orchestration.settings.jobs import SECONDS_TO_START

router = APIRouter(tags=["dispatches"])

_LOOK = """
query ($job: String!) {
  runsOrError(filter: {pipelineName: $job, statuses: [QUEUED, NOT_STARTED, STARTING, STARTED]}) {
    ... on Runs { results { runId status updateTime } }
  }
  repositoriesOrError {
    ... on RepositoryConnection { nodes { name location { name } jobs { name } } }
  }
}"""
_LAUNCH = """
mutation ($selector: JobOrPipelineSelector!, $config: RunConfigData) {
  launchRun(executionParams: {selector: $selector, runConfigData: $config}) {
    ... on LaunchRunSuccess { run { runId } }
  }
}"""


class Launched(CamelModel):
    run_id: str
    url: str


@router.post("/jobs/retry_dispatches/runs", status_code=202, response_model=Launched)
@router.post("/webhook/mx-04-dispatch-doctor", status_code=202, response_model=Launched)
def launch_sweep(upkeep: CurrentUpkeep, once: Once) -> Any:
    """Launch a sweep, or name the one that is already starting or at work."""

    def launch() -> Launched:
        run_id = _one_sweep(upkeep.database, upkeep.settings)
        return Launched(run_id=run_id, url=upkeep.settings.run_url(run_id))

    return once(launch, atomic=False)


def _one_sweep(database: Database, settings: Settings) -> str:
    with (
        closing(Caller("Dagster", timedelta(seconds=20), most_bytes=5_000_000)) as dagster,
        database.transaction(lock_timeout="30s") as tx,
    ):
        tx.lock("launch-sweep")

        def ask(query: str, **variables: object) -> Any:
            request = {"query": query, "variables": variables}
            answer = dagster.call("POST", f"{settings.dagster.url}/graphql", json=request)
            return answer.require_ok().json()["data"]

        try:
            found = ask(_LOOK, job=JOB)
            sweeps = {sweep.run_id: sweep.taking_work for sweep in live_sweeps(tx)}
            for run in found["runsOrError"]["results"]:
                is_young = time.time() - run["updateTime"] < SECONDS_TO_START
                if sweeps.get(run["runId"], is_young or run["status"] == "QUEUED"):
                    return str(run["runId"])
            config = {"ops": {"sweep_dispatches": {"config": {"operator": "API"}}}}
            launched = ask(_LAUNCH, selector=_selectors(found)[0], config=config)
            return str(launched["launchRun"]["run"]["runId"])
        except (LookupError, TypeError):
            raise ServiceError(f"Dagster could not launch {JOB}; see its code location") from None


def _selectors(found: Any) -> list[dict[str, str]]:
    return [
        {
            "repositoryLocationName": repository["location"]["name"],
            "repositoryName": repository["name"],
            "jobName": JOB,
        }
        for repository in found["repositoriesOrError"]["nodes"]
        if {"name": JOB} in repository["jobs"]
    ]
