"""What every request passes first: the token, a limit on stalling, and a net for errors."""

import asyncio
import base64
import logging
import secrets
from contextlib import suppress
from dataclasses import dataclass

import psycopg
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestration.accounts import tokens
from orchestration.api.errors import problem
from orchestration.api.feed import LoginCheck
from orchestration.audit import Actor
from orchestration.common.redaction import describe
from orchestration.common.roles import Login
from orchestration.core import Upkeep
from orchestration.privacy.recipients import CONFIRM_PATH, TOKEN_PREFIX
from orchestration.settings.console import CONSOLE_PATH

MOST_BODY_BYTES = 1_000_000
SECONDS_TO_READ = 30
DOCS_PATH = "/docs"
log = logging.getLogger("upkeep")


class Gate:
    def __init__(self, app: ASGIApp, upkeep: Upkeep, token: str) -> None:
        self._app = app
        self._upkeep = upkeep
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            app = await self._refusal(scope) or self._app
            await app(scope, receive, _Answer(scope, receive, send))
        except* _StalledError:
            log.warning("A client read nothing for %s seconds, and was dropped", SECONDS_TO_READ)
        except* Exception as error:  # the server would log its text, which may quote data
            log.error("%s %s failed: %s", scope["method"], scope.get("route"), describe(error))
            with suppress(RuntimeError):  # the answer had begun
                await problem(500, "an internal error; see the log")(scope, receive, send)

    async def _refusal(self, scope: Scope) -> Response | None:
        """None lets the request in, with a core in its state that acts as the token's owner."""
        path, state = scope["path"], Request(scope).state
        if _is_under(CONSOLE_PATH, path):  # the console has its own sign-in
            return None
        # A browser cannot send a bearer token, so the documentation takes it as a password.
        is_docs = path == "/openapi.json" or _is_under(DOCS_PATH, path)
        given = _token_in(Headers(scope=scope), as_password_too=is_docs)
        # A recipient's token is good for its own confirmation alone, and that route checks it.
        is_open = path == "/healthz" or (
            path == CONFIRM_PATH and given.startswith(TOKEN_PREFIX.encode())
        )
        try:
            state.upkeep = self._upkeep if is_open else await self._owner_of(given)
        except psycopg.Error:  # the error names the host and the role, and the caller is unknown
            return problem(503, "the database does not answer")
        if state.upkeep:
            state.is_login_valid = self._login_check(given, state.upkeep.actor.login)
            return None
        refusal = problem(401, "the token is missing or wrong")
        refusal.headers["WWW-Authenticate"] = 'Basic realm="Upkeep"' if is_docs else "Bearer"
        return refusal

    def _login_check(self, token: bytes, login: Login | None) -> LoginCheck:
        """For an answer that lasts, such as a stream."""
        if login is None:
            return None
        return lambda: self._upkeep.server.sign_in.login_of_token(token.decode("latin-1")) == login

    async def _owner_of(self, token: bytes) -> Upkeep | None:
        if secrets.compare_digest(token, self._token):
            return self._upkeep
        if not (secret := token.decode("latin-1")).startswith(tokens.PREFIX):
            return None
        login = await run_in_threadpool(self._upkeep.server.sign_in.login_of_token, secret)
        return self._upkeep.acting_as(Actor.signed_in("api", login)) if login else None


def _is_under(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _token_in(headers: Headers, *, as_password_too: bool) -> bytes:
    scheme, _, given = headers.get("Authorization", "").encode("latin-1").partition(b" ")
    if as_password_too and scheme.lower() == b"basic":
        with suppress(ValueError):
            scheme, given = b"bearer", base64.b64decode(given).partition(b":")[2]
    return given.strip() if scheme.lower() == b"bearer" else b""


class _StalledError(Exception):
    """The client has stopped reading."""


@dataclass
class _Answer:
    """Sends an answer, but not for ever, and words the body limit's refusal like any other."""

    scope: Scope
    receive: Receive
    send: Send
    is_replaced: bool = False

    async def __call__(self, message: Message) -> None:
        if message.get("status") == 413:
            self.is_replaced = True
            refusal = problem(413, f"the body is over {MOST_BODY_BYTES} bytes")
            await refusal(self.scope, self.receive, self.send)
        elif not self.is_replaced:
            try:
                async with asyncio.timeout(SECONDS_TO_READ):
                    await self.send(message)
            except TimeoutError:
                raise _StalledError from None
