"""Calls to other services, bounded in time and size, whose errors never quote the URL."""

import asyncio
import json
import logging
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import httpx
from anyio.from_thread import start_blocking_portal

from orchestration.common import backoff
from orchestration.common.errors import NoAnswerError, ServiceError, StatusError
from orchestration.common.redaction import describe_status
from orchestration.common.tls import system_trust

# httpx logs each URL, and Telegram's and Slack's hold the token.
logging.getLogger("httpx").setLevel(logging.WARNING)


_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL)


@dataclass(frozen=True)
class Answer:
    service: str
    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def __str__(self) -> str:
        return f"{self.service} answered {describe_status(self.status)}"

    def as_error(self) -> StatusError:
        return StatusError(str(self), self.status, backoff.asked_for(self.headers))

    def require_ok(self) -> "Answer":
        if not self.ok:
            raise self.as_error()
        return self

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise ServiceError(
                f"{self.service} did not answer with JSON of a usable size"
            ) from None


class Caller:
    """Only httpx's async side can be given a total deadline, and leases count on that."""

    def __init__(
        self,
        service: str,
        timeout: timedelta,
        most_bytes: int = 64_000,
        *,
        keep_alive: bool = False,
    ) -> None:
        """A server may close a kept connection just as the next request arrives on it."""
        self._service = service
        self._seconds = timeout.total_seconds()
        self._most_bytes = most_bytes
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._client = httpx.AsyncClient(
            # Ahead of the deadline, so that a host that is down is told from a slow answer.
            timeout=httpx.Timeout(None, connect=self._seconds / 2),
            limits=httpx.Limits(max_keepalive_connections=int(keep_alive)),
            verify=system_trust("http"),
        )
        self._stack.callback(self._portal.call, self._client.aclose)

    def call(self, method: str, url: str, **request: Any) -> Answer:
        answer: Answer = self._portal.call(self._call, method, url, request)
        return answer

    def close(self) -> None:
        self._stack.close()

    async def _call(self, method: str, url: str, request: dict[str, Any]) -> Answer:
        response, body = None, bytearray()
        try:
            async with (
                asyncio.timeout(self._seconds),
                self._client.stream(method, url, **request) as response,
            ):
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > self._most_bytes:
                        break
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            # Once the status is in, it stands, whatever becomes of the body.
            if response is None:
                text = f"{self._service} did not answer ({type(error).__name__})"
                raise NoAnswerError(text, was_sent=not isinstance(error, _NEVER_SENT)) from None
        assert response
        return Answer(self._service, response.status_code, response.headers, bytes(body))
