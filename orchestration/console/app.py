"""Puts the console together, and mounts it in the API's server."""

import hmac
from pathlib import Path

from asgi_csrf import asgi_csrf
from fastapi import APIRouter, Depends, FastAPI
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.sessions import SessionMiddleware

from orchestration.api.app import create_app
from orchestration.audit import Actor
from orchestration.common.errors import NotFoundError
from orchestration.console import launches, oidc
from orchestration.console.cookies import CSRF_COOKIE, SESSION_COOKIE, with_own_cookies_only
from orchestration.console.dependencies import signed_in
from orchestration.console.errors import answer_errors, refuse_forgery
from orchestration.console.headers import with_security_headers
from orchestration.console.pages import (
    accounts,
    audit,
    data_map,
    dead_letters,
    failing,
    holds,
    overview,
    reports,
    request,
    requests,
    sign_in,
    targets,
)
from orchestration.settings import Settings
from orchestration.settings.console import CONSOLE_PATH

PAGES = (
    *(overview, targets, failing, dead_letters),
    *(requests, request, holds, data_map, audit, reports, accounts),
)


def create_server(settings: Settings) -> FastAPI:
    """The API, with the console at `/console`."""
    server = create_app(settings)
    server.mount(CONSOLE_PATH, _create_console(server, settings))
    server.add_route(CONSOLE_PATH, lambda _: RedirectResponse(f"{CONSOLE_PATH}/"))
    return server


def _create_console(server: FastAPI, settings: Settings) -> FastAPI:
    console = FastAPI(openapi_url=None)
    console.state.upkeep = server.state.upkeep.acting_as(Actor("console"))
    console.state.feed = server.state.feed
    console.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    console.include_router(sign_in.router)
    if settings.console.oidc:
        console.include_router(oidc.router_for(settings.console.oidc))
    guarded = APIRouter(dependencies=[Depends(signed_in)])
    for page in (*PAGES, launches):
        guarded.include_router(page.router)
    guarded.add_api_route("/{unknown:path}", _not_found)
    console.include_router(guarded)
    answer_errors(console)
    _protect(console, settings)
    return console


def _not_found() -> None:
    """Behind the login, so that its page has the menu."""
    raise NotFoundError("there is no such page")


def _protect(console: FastAPI, settings: Settings) -> None:
    assert settings.api_token
    # Every server has this token already, and a cookie's signature alone signs nobody in.
    key = hmac.digest(settings.api_token.get_secret_value().encode(), b"cookies", "sha256").hex()
    https_only = (settings.console.url or "").startswith("https:")
    console.add_middleware(
        asgi_csrf,
        signing_secret=key,
        cookie_name=CSRF_COOKIE,
        cookie_path=CONSOLE_PATH,
        cookie_secure=https_only,
        always_protect={f"{CONSOLE_PATH}/sign-in", f"{CONSOLE_PATH}/sign-in/link"},
        skip_if_scope=lambda scope: scope["path"] == CONSOLE_PATH + launches.PATH,
        send_csrf_failed=refuse_forgery,
    )
    # This cookie is for every path, because nginx shows it to `/console/auth` for Dagster's UI.
    console.add_middleware(
        SessionMiddleware,
        secret_key=key,
        session_cookie=SESSION_COOKIE,
        max_age=int(settings.console.session_lifetime.total_seconds()),
        https_only=https_only,
    )
    console.add_middleware(with_own_cookies_only)
    console.add_middleware(with_security_headers)
