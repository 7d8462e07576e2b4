"""What every request passes first: the token, the size limit, and a net for unforeseen errors."""

import base64
import logging
import secrets
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestration.api.errors import problem
from orchestration.redaction import describe

MOST_BODY_BYTES = 1_000_000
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
        body = await _read_body(headers, receive)
        if body is None:
            refusal = problem(413, f"the body is over {MOST_BODY_BYTES} bytes")
            return await refusal(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        try:
            await self._app(scope, replay, send)
        except Exception as error:  # the server would log its text, which may quote data
            log.error("%s %s failed: %s", scope["method"], scope.get("route"), describe(error))
            with suppress(RuntimeError):  # the answer had begun
                await problem(500, "an internal error; see the log")(scope, receive, send)

    def _has_token(self, headers: Headers, *, as_password_too: bool) -> bool:
        scheme, _, given = headers.get("Authorization", "").encode("latin-1").partition(b" ")
        if as_password_too and scheme.lower() == b"basic":
            with suppress(ValueError):
                scheme, given = b"bearer", base64.b64decode(given).partition(b":")[2]
        return scheme.lower() == b"bearer" and secrets.compare_digest(given.strip(), self._token)


async def _read_body(headers: Headers, receive: Receive) -> bytes | None:
    if int(headers.get("Content-Length", 0)) > MOST_BODY_BYTES:
        return None
    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        if len(body) > MOST_BODY_BYTES:
            return None
        if not message.get("more_body"):
            return bytes(body)
