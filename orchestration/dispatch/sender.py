"""Sends one signed request. The only user of aiohttp; `docs/architecture.md` says why."""

import asyncio
import re
import ssl
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Self

import aiohttp
from yarl import URL

from orchestration import backoff
from orchestration.dispatch.addresses import RefusedAddressError, guarded_socket
from orchestration.dispatch.model import Dispatch, Result
from orchestration.redaction import describe_status
from orchestration.settings import Settings
from orchestration.settings.sections import TargetSettings
from orchestration.signing import Signer

_MOST_ANSWER_BYTES = 64_000
_MOST_SECONDS_FOR_ANSWER_BODY = 1

_ERRORS: dict[type[Exception], str] = {
    aiohttp.ConnectionTimeoutError: "no connection within the connect timeout",
    TimeoutError: "no answer within the timeout",
    aiohttp.ClientConnectorDNSError: "the host name could not be looked up",
    aiohttp.ClientConnectorCertificateError: "the TLS certificate was not accepted",
    aiohttp.ClientSSLError: "the TLS handshake failed",
    aiohttp.ClientConnectorError: "the connection was refused or could not be made",
    aiohttp.ClientConnectionError: "the connection was closed before an answer",
    aiohttp.ClientResponseError: "the answer was not valid HTTP",
}


class Sender:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings.dispatch
        self._signer = Signer(settings)
        self._default_timeout = self._timeout(TargetSettings())
        self._timeouts = {name: self._timeout(t) for name, t in self._settings.targets.items()}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,  # each lane keeps its own
                ssl=ssl.create_default_context(),
                socket_factory=guarded_socket,
                # Servers drop idle connections, and a request that meets that costs an attempt.
                keepalive_timeout=1,
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            read_bufsize=_MOST_ANSWER_BYTES // 2,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def send(self, dispatch: Dispatch, body: bytes) -> Result:
        row = dispatch.row
        result = Result(dispatch, seconds=0)
        started = time.monotonic()
        try:
            async with self._session.post(
                _parsed(row.url),
                data=body,
                headers=self._signer.headers(row.id, body),
                timeout=self._timeouts.get(row.target, self._default_timeout),
                allow_redirects=False,
            ) as response:
                result.status = response.status
                if not 200 <= response.status < 300:
                    result.error = describe_status(response.status)
                    asked = response.headers.get("Retry-After")
                    result.retry_after = backoff.retry_after(asked, datetime.now(UTC))
                await _discard_body(response)
        except Exception as error:  # whatever one URL provokes must not reach the other rows
            result.error, result.unusable = _explain(error)
        result.seconds = time.monotonic() - started
        return result

    def _timeout(self, target: TargetSettings) -> aiohttp.ClientTimeout:
        return aiohttp.ClientTimeout(
            total=(target.timeout or self._settings.timeout).total_seconds(),
            connect=(target.connect_timeout or self._settings.connect_timeout).total_seconds(),
        )


@lru_cache(maxsize=1024)
def _parsed(url: str) -> URL:
    # Normalising the escapes of a URL that is valid as it stands would break its signature.
    url = url.strip()
    return URL(url, encoded=bool(re.fullmatch(r"https?://[!-~]+", url)))


async def _discard_body(response: aiohttp.ClientResponse) -> None:
    """Read a short body, so that the connection can be used again. The status stands anyway."""
    if response.content.is_eof():
        return
    with suppress(TimeoutError, aiohttp.ClientError, aiohttp.http.HttpProcessingError):
        async with asyncio.timeout(_MOST_SECONDS_FOR_ANSWER_BODY):
            left = _MOST_ANSWER_BYTES
            while left > 0 and (chunk := await response.content.read(left)):
                left -= len(chunk)


def _explain(error: Exception) -> tuple[str, bool]:
    """The error in words without the URL, and whether that URL is unusable."""
    if isinstance(refusal := getattr(error, "os_error", None), RefusedAddressError):
        return str(refusal), True
    for kind, words in _ERRORS.items():
        if isinstance(error, kind):
            return words, False
    if isinstance(error, ValueError):
        return "the URL is malformed", True
    return f"the request failed ({type(error).__name__})", False
