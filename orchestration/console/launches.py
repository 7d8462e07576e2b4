"""Passes an operator's GraphQL on to Dagster, and puts on record which runs that has launched.

Dagster has no notion of a user. A tag could be typed by anyone, and is copied to a repeated run.
"""

import json
import secrets
from collections.abc import Iterator
from typing import Any

import graphql
import httpx
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from orchestration.common.errors import ServiceError, UsageError
from orchestration.console.dependencies import SignedIn
from orchestration.settings.jobs import OPERATOR_TAG

router = APIRouter()
PATH = "/dagster"
_LONGEST_SECONDS = 300
_OF_A_RUN = "... on LaunchRunSuccess { ALIAS: run { ALIAS: runId } }"
_OF_A_BACKFILL = "... on LaunchBackfillSuccess { ALIAS: backfillId }"
_LAUNCHED = {
    "launchRun": _OF_A_RUN,
    "launchRunReexecution": _OF_A_RUN,
    "launchPipelineExecution": _OF_A_RUN,
    "launchPipelineReexecution": _OF_A_RUN,
    "launchMultipleRuns": (
        f"... on LaunchMultipleRunsResult {{ ALIAS: launchMultipleRunsResult {{ {_OF_A_RUN} }} }}"
    ),
    "launchPartitionBackfill": _OF_A_BACKFILL,
    "reexecutePartitionBackfill": _OF_A_BACKFILL,
}


@router.post(PATH)
async def pass_on(request: Request, upkeep: SignedIn) -> Response:
    url = upkeep.server.launches.graphql_url()
    # A form of another site cannot send this type, which takes the place of a CSRF token.
    if not request.headers.get("Content-Type", "").startswith("application/json"):
        raise UsageError("send GraphQL as application/json")
    # The caller cannot guess the alias, and so cannot put another's run under it.
    alias = f"upkeep_{secrets.token_hex(8)}"
    try:
        asked = await request.json()
        query = _asking_for_ids(asked["query"], alias)
        _tag_backfill(asked.get("variables") or {}, str(upkeep.actor.operator))
    except (AttributeError, ValueError, LookupError, TypeError, graphql.GraphQLError):
        raise UsageError("that is not a GraphQL request") from None
    try:
        async with httpx.AsyncClient(trust_env=False, timeout=_LONGEST_SECONDS) as client:
            answer = await client.post(url, json=asked | {"query": query})
    except httpx.HTTPError as error:
        raise ServiceError(f"Dagster did not answer ({type(error).__name__})") from None
    content = answer.content
    if alias in query and alias in answer.text:
        found = answer.json()
        await run_in_threadpool(upkeep.server.launches.record, list(_take_ids(found, alias)))
        content = json.dumps(found).encode()
    return Response(content, answer.status_code, media_type="application/json")


def _tag_backfill(variables: dict[str, Any], name: str) -> None:
    """Dagster lists a backfill in place of its run. This tag is only for that list."""
    if wanted := variables.get("backfillParams"):
        others = [tag for tag in wanted.get("tags") or () if tag["key"] != OPERATOR_TAG]
        wanted["tags"] = [*others, {"key": OPERATOR_TAG, "value": f"{name} (signed in)"}]


def _asking_for_ids(query: str, alias: str) -> str:
    """Each launch in the query also asks for the id of what it launches."""
    if not any(name in query for name in _LAUNCHED):
        return query
    ends = []

    class Launches(graphql.Visitor):
        def enter_field(self, field: graphql.FieldNode, *_: object) -> None:
            if field.name.value in _LAUNCHED and field.selection_set and field.selection_set.loc:
                ends.append((field.selection_set.loc.end - 1, _LAUNCHED[field.name.value]))

    graphql.visit(graphql.parse(query), Launches())
    for end, more in sorted(ends, reverse=True):
        query = f"{query[:end]} {more.replace('ALIAS', alias)} {query[end:]}"
    return query


def _take_ids(value: Any, alias: str) -> Iterator[str]:
    """Takes them out of the answer."""
    if isinstance(value, dict):
        own = value.pop(alias, None)
        yield from [own] if isinstance(own, str) else _take_ids([own, *value.values()], alias)
    elif isinstance(value, list):
        for each in value:
            yield from _take_ids(each, alias)
