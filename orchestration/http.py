"""Calls to other services, bounded in time and size, whose errors never quote the URL."""

import json
import logging
import ssl
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import httpx

from orchestration.errors import ServiceError
from orchestration.redaction import describe_status

# httpx logs each URL, and Telegram's and Slack's hold the token.
logging.getLogger("httpx").setLevel(logging.WARNING)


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

    def require_ok(self) -> "Answer":
        if not self.ok:
            raise ServiceError(str(self))
        return self

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise ServiceError(
                f"{self.service} did not answer with JSON of a usable size"
            ) from None


class Caller:
    def __init__(self, service: str, timeout: timedelta, most_bytes: int = 64_000) -> None:
        self._service = service
        self._seconds = timeout.total_seconds()
        self._most_bytes = most_bytes
        self._client = httpx.Client(timeout=self._seconds, verify=ssl.create_default_context())

    def call(self, method: str, url: str, **request: Any) -> Answer:
        deadline = time.monotonic() + self._seconds
        body = bytearray()
        try:
            with self._client.stream(method, url, **request) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > self._most_bytes or time.monotonic() > deadline:
                        break
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ServiceError(f"{self._service} did not answer ({type(error).__name__})") from None
        return Answer(self._service, response.status_code, response.headers, bytes(body))

    def close(self) -> None:
        self._client.close()
