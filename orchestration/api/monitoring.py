"""Metrics and health."""

import psycopg
from fastapi import APIRouter, HTTPException
from fastapi.responses import PlainTextResponse

from orchestration.api.dependencies import CurrentDatabase, CurrentSettings
from orchestration.api.errors import ERROR_RESPONSES
from orchestration.oversight.metrics import render_metrics

router = APIRouter(tags=["monitoring"])
open_router = APIRouter(tags=["monitoring"])


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(database: CurrentDatabase, settings: CurrentSettings) -> PlainTextResponse:
    """For Prometheus."""
    with database.transaction(read_only=True) as tx:
        return PlainTextResponse(
            render_metrics(tx, settings), media_type="text/plain; version=0.0.4"
        )


@open_router.get("/healthz", responses={503: ERROR_RESPONSES[503]})
def read_health(database: CurrentDatabase) -> dict[str, str]:
    """200 if the database answers."""
    try:
        with database.transaction(read_only=True):
            return {"status": "ok"}
    except psycopg.Error:  # its text names the host and the role, and this route is open
        raise HTTPException(503, "the database does not answer") from None
