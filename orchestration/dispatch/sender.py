"""Turns a dispatch into a signed request, and its answer into a result."""

import asyncio
import json
import math
import re
import ssl
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import aiohttp
from yarl import URL

from orchestration import backoff
from orchestration.dispatch.addresses import GuardedResolver, UnusableUrlError
from orchestration.dispatch.model import Dispatch, DueRow, Result
from orchestration.redaction import describe_status
from orchestration.settings import Settings
from orchestration.settings.delivery import TargetSettings
from orchestration.signing import Signer

_MOST_ANSWER_BYTES = 64_000
_MOST_SECONDS_FOR_BODY = 1
_IDLE_SECONDS = 1  # servers drop idle connections
_NO_SPACE_OR_CONTROL = re.compile(r"[!-~]+")
# aiohttp's own words quote the URL. The first kind that fits is used.
_ERRORS: dict[type[Exception], str] = {
    aiohttp.ConnectionTimeoutError: "no connection within the connect timeout",
    aiohttp.ClientConnectorDNSError: "the host name could not be looked up",
    aiohttp.ClientConnectorCertificateError: "the TLS certificate was not accepted",
    aiohttp.ClientSSLError: "the TLS handshake failed",
    aiohttp.ClientConnectorError: "the connection was refused or could not be made",
    TimeoutError: "no answer within the timeout",
    aiohttp.ClientConnectionError: "the connection was closed before an answer",
    aiohttp.ClientResponseError: "the answer was not valid HTTP",
}


class Sender:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings.dispatch
        self._signer = Signer(settings)
        self._usual_timeout = self._timeout_of(TargetSettings())
        self._timeouts = {name: self._timeout_of(t) for name, t in self._settings.targets.items()}
        self._resolver = GuardedResolver(self._settings.max_receivers)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=ssl.create_default_context(),
                limit=0,
                resolver=self._resolver,
                keepalive_timeout=_IDLE_SECONDS,
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=_MOST_ANSWER_BYTES,
        )

    async def aclose(self) -> None:
        await self._session.close()
        await self._resolver.close()

    async def send(self, dispatch: Dispatch) -> Result:
        result, started = Result(dispatch, seconds=0), time.monotonic()
        try:
            await self._post(dispatch.row, result)
        except UnusableUrlError as error:
            result.error, result.unusable = str(error), True
        except Exception as error:  # whatever one URL provokes must not reach the other rows
            texts = (text for kind, text in _ERRORS.items() if isinstance(error, kind))
            result.error = next(texts, f"the request failed ({type(error).__name__})")
        result.seconds = time.monotonic() - started
        return result

    async def _post(self, row: DueRow, result: Result) -> None:
        (url, login), body = _parsed(row.url), self._body_of(row)
        async with self._session.post(
            url,
            data=body,
            headers=login | self._signer.headers(row.id, body),
            timeout=self._timeouts.get(row.target, self._usual_timeout),
            allow_redirects=False,
        ) as response:
            result.status = response.status
            if not 200 <= response.status < 300:
                result.error = describe_status(response.status)
                asked = response.headers.get("Retry-After")
                result.retry_after = backoff.retry_after(asked, datetime.now(UTC))
            # A body is only read so that the connection can be used again.
            if not response.content.is_eof():
                with suppress(Exception):
                    async with asyncio.timeout(_MOST_SECONDS_FOR_BODY):
                        await response.content.readexactly(_MOST_ANSWER_BYTES)

    def _body_of(self, row: DueRow) -> bytes:
        """The payload stays the text that PostgreSQL printed: parsing would round its numbers."""
        if (payload := row.payload) is None:
            about = {"event_type": row.event_type, "dispatch_error_id": row.id}
            payload = json.dumps(about | {"is_retry": True, "retry_attempt": row.attempts + 1})
        target = self._settings.targets.get(row.target)
        if ((target and target.body) or self._settings.body) == "envelope":
            head = {key: getattr(row, key) for key in ("event_id", "event_type", "project_id")}
            payload = f'{json.dumps(head)[:-1]}, "payload": {payload}}}'
        return payload.encode()

    def _timeout_of(self, target: TargetSettings) -> aiohttp.ClientTimeout:
        return aiohttp.ClientTimeout(
            total=(target.timeout or self._settings.timeout).total_seconds(),
            connect=(target.connect_timeout or self._settings.connect_timeout).total_seconds(),
            ceil_threshold=math.inf,
        )


@lru_cache(maxsize=1024)
def _parsed(text: str) -> tuple[URL, dict[str, str]]:
    """The URL without its login, and the header that carries the login."""
    text = text.strip()
    try:
        url = URL(text)
        # Normalising the escapes of a URL that is valid as it stands would break its signature.
        path = URL(text, encoded=bool(_NO_SPACE_OR_CONTROL.fullmatch(text))).raw_path_qs
        login = {"Authorization": aiohttp.encode_basic_auth(url.user or "", url.password or "")}
        return URL(f"{url.origin()}{path}", encoded=True), login if url.user or url.password else {}
    except ValueError:
        raise UnusableUrlError("the URL is malformed") from None
