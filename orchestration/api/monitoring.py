"""Metrics and health."""

import psycopg
from fastapi import APIRouter, HTTPException
from fastapi.responses import PlainTextResponse

from orchestration.api.dependencies import CurrentUpkeep
from orchestration.api.errors import ERROR_RESPONSES

router = APIRouter(tags=["monitoring"])
open_router = APIRouter(tags=["monitoring"])


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(upkeep: CurrentUpkeep) -> PlainTextResponse:
    """For Prometheus."""
    return PlainTextResponse(upkeep.health.metrics(), media_type="text/plain; version=0.0.4")


@open_router.get("/healthz", responses={503: ERROR_RESPONSES[503]})
def read_health(upkeep: CurrentUpkeep) -> dict[str, str]:
    """200 if the database answers."""
    try:
        upkeep.health.ping()
    except psycopg.Error:  # the error names the host and the role, and this route is open
        raise HTTPException(503, "the database does not answer") from None
    return {"status": "ok"}
