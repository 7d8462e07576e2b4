"""Launches a job through the GraphQL API of Dagster's web server."""

import time
from collections.abc import Mapping
from contextlib import closing
from datetime import timedelta
from typing import Any

from orchestration.common.errors import ServiceError
from orchestration.common.http import Caller
from orchestration.settings import Settings
from orchestration.settings.jobs import SECONDS_TO_START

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


def launch_unless_under_way(
    settings: Settings, job: str, ops: Mapping[str, object], at_work: Mapping[str, bool]
) -> str:
    """Return the run's id. `at_work` knows better than a run's status, which outlasts a crash."""
    with closing(Caller("Dagster", timedelta(seconds=20), most_bytes=5_000_000)) as dagster:

        def ask(query: str, **variables: object) -> Any:
            request = {"query": query, "variables": variables}
            answer = dagster.call("POST", f"{settings.dagster.url}/graphql", json=request)
            return answer.require_ok().json()["data"]

        try:
            found = ask(_LOOK, job=job)
            for run in found["runsOrError"]["results"]:
                is_young = time.time() - run["updateTime"] < SECONDS_TO_START
                if at_work.get(run["runId"], is_young or run["status"] == "QUEUED"):
                    return str(run["runId"])
            launched = ask(_LAUNCH, selector=_selectors(found, job)[0], config={"ops": ops})
            return str(launched["launchRun"]["run"]["runId"])
        except (LookupError, TypeError):
            raise ServiceError(f"Dagster could not launch {job}; see its code location") from None


def _selectors(found: Any, job: str) -> list[dict[str, str]]:
    return [
        {
            "repositoryLocationName": repository["location"]["name"],
            "repositoryName": repository["name"],
            "jobName": job,
        }
        for repository in found["repositoriesOrError"]["nodes"]
        if {"name": job} in repository["jobs"]
    ]
