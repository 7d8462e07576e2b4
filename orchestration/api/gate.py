"""What every request passes first: the token, a limit on stalling, and a net for errors."""

import asyncio
import base64
import logging
import secrets
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestration.api.errors import problem
from orchestration.redaction import describe

MOST_BODY_BYTES = 1_000_000
SECONDS_TO_READ = 30
DOCS_PATH = "/docs"
log = logging.getLogger("upkeep")


class Gate:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path, headers = scope["path"], Headers(scope=scope)
        # A browser cannot send a bearer token, so the documentation takes it as a password.
        is_docs = path in (DOCS_PATH, "/openapi.json") or path.startswith(f"{DOCS_PATH}/")
        if path != "/healthz" and not self._has_token(headers, as_password_too=is_docs):
            refusal = problem(401, "the token is missing or wrong")
            refusal.headers["WWW-Authenticate"] = 'Basic realm="Upkeep"' if is_docs else "Bearer"
            return await refusal(scope, receive, send)
        try:
            await self._app(scope, receive, _Answer(scope, receive, send))
        except* _StalledError:
            log.warning("A client read nothing for %s seconds, and was dropped", SECONDS_TO_READ)
        except* Exception as error:  # the server would log its text, which may quote data
            log.error("%s %s failed: %s", scope["method"], scope.get("route"), describe(error))
            with suppress(RuntimeError):  # the answer had begun
                await problem(500, "an internal error; see the log")(scope, receive, send)

    def _has_token(self, headers: Headers, *, as_password_too: bool) -> bool:
        scheme, _, given = headers.get("Authorization", "").encode("latin-1").partition(b" ")
        if as_password_too and scheme.lower() == b"basic":
            with suppress(ValueError):
                scheme, given = b"bearer", base64.b64decode(given).partition(b":")[2]
        return scheme.lower() == b"bearer" and secrets.compare_digest(given.strip(), self._token)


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
