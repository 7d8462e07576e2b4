"""Puts the API together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Security
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from orchestration.api import (
    audit,
    dead_letters,
    dispatches,
    events,
    holds,
    monitoring,
    orders,
    privacy,
    sweeps,
    targets,
)
from orchestration.api.errors import ERROR_RESPONSES, answer_errors
from orchestration.api.feed import EventFeed
from orchestration.api.gate import DOCS_PATH, MOST_BODY_BYTES, Gate
from orchestration.audit import Actor
from orchestration.common.errors import UsageError
from orchestration.core import Upkeep
from orchestration.settings import Settings


def create_app(settings: Settings) -> FastAPI:
    if not settings.api_token:
        raise UsageError("the API needs a token; set UPKEEP_API_TOKEN to `openssl rand -hex 32`")
    upkeep = Upkeep(settings, actor=Actor("api"))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with upkeep:
            yield

    app = FastAPIOffline(
        lifespan=lifespan,
        title="Upkeep",
        version=version("dagster-upkeep"),
        description="Every route but `/healthz` needs the bearer token.",
        static_url=f"{DOCS_PATH}/static",
        redoc_url=None,
    )
    app.state.upkeep = upkeep
    app.state.feed = EventFeed(upkeep)
    # The gate enforces the token, for unknown paths too. This only documents it.
    guarded = APIRouter(
        dependencies=[Security(HTTPBearer(auto_error=False))], responses=ERROR_RESPONSES
    )
    sending = (orders, dead_letters, dispatches, targets, sweeps)
    for routes in (holds, privacy, audit, *sending, events, monitoring):
        guarded.include_router(routes.router)
    app.include_router(guarded)
    app.include_router(monitoring.open_router)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MOST_BODY_BYTES)
    app.add_middleware(Gate, upkeep=upkeep, token=settings.api_token.get_secret_value())
    answer_errors(app)
    return app
