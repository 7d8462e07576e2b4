"""Launches a job through Dagster's web server."""

import time
from collections.abc import Mapping
from contextlib import closing
from datetime import timedelta
from urllib.parse import urlsplit

from orchestration.common.errors import ServiceError
from orchestration.common.http import Caller
from orchestration.settings import Settings
from orchestration.settings.jobs import SECONDS_TO_START

_SECONDS = 20
# Dagster's client has no way to list runs.
_UNFINISHED_RUNS = """query ($job: String!) {
  runsOrError(filter: {pipelineName: $job, statuses: [QUEUED, NOT_STARTED, STARTING, STARTED]}) {
    ... on Runs { results { runId status updateTime } }
  }
}"""


def run_under_way(settings: Settings, job: str, at_work: Mapping[str, bool]) -> str | None:
    """The run's id. `at_work` knows better than a run's status, which outlasts a crash."""
    request = {"query": _UNFINISHED_RUNS, "variables": {"job": job}}
    with closing(Caller("Dagster", timedelta(seconds=_SECONDS), most_bytes=5_000_000)) as dagster:
        answer = dagster.call("POST", f"{settings.dagster.url}/graphql", json=request).require_ok()
    try:
        for run in answer.json()["data"]["runsOrError"]["results"]:
            is_young = time.time() - run["updateTime"] < SECONDS_TO_START
            if at_work.get(run["runId"], is_young or run["status"] == "QUEUED"):
                return str(run["runId"])
    except (LookupError, TypeError):
        raise ServiceError(f"Dagster could not list the runs of {job}") from None
    return None


def launch(settings: Settings, job: str, ops: Mapping[str, object]) -> str:
    # The client loads all of Dagster, which the server otherwise does without.
    from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

    url = urlsplit(settings.dagster.url)
    client = DagsterGraphQLClient(
        url.netloc, use_https=url.scheme == "https", path_prefix=url.path, timeout=_SECONDS
    )
    try:
        return client.submit_job_execution(job, run_config={"ops": ops})
    except DagsterGraphQLClientError:
        raise ServiceError(f"Dagster could not launch {job}; see its code location") from None
