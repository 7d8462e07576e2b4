"""The HTTP client of a sweep, with each receiver's proxy and certificates."""

import ssl
from collections.abc import Awaitable
from typing import Any

import aiohttp
from yarl import URL

from orchestration.common.tls import system_trust
from orchestration.delivery.pauses import Fault
from orchestration.delivery.webhooks.resolver import GuardedResolver
from orchestration.settings.delivery import DispatchSettings, ReceiverSettings

MOST_ANSWER_BYTES = 64_000
_IDLE_SECONDS = 1  # servers drop idle connections

CLOSED = Fault("unclear", "the connection was closed before an answer")
_TLS_FAILED = Fault("path", "the TLS handshake failed")
# aiohttp's own words quote the URL. The first kind that fits is used.
_FAULTS: dict[type[Exception], Fault] = {
    aiohttp.ConnectionTimeoutError: Fault("path", "no connection within the connect timeout"),
    aiohttp.ClientProxyConnectionError: Fault("path", "the proxy could not be reached"),
    aiohttp.ClientConnectorDNSError: Fault("path", "the host name could not be looked up"),
    aiohttp.ClientConnectorCertificateError: Fault("path", "the TLS certificate was not accepted"),
    aiohttp.ClientSSLError: _TLS_FAILED,
    aiohttp.ClientConnectorError: Fault("path", "the connection was refused or could not be made"),
    TimeoutError: Fault("unclear", "no answer within the timeout"),
    aiohttp.ClientConnectionError: CLOSED,
    aiohttp.ClientResponseError: Fault("likely_path", "the answer was not valid HTTP"),
}


def fault_of_error(error: Exception) -> Fault:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return Fault("path", f"the proxy refused the connection with HTTP {error.status}")
    faults = (fault for kind, fault in _FAULTS.items() if isinstance(error, kind))
    fault = next(faults, None) or Fault("unclear", f"the request failed ({type(error).__name__})")
    # With TLS 1.3 a server refuses a client's certificate only after the handshake.
    return _TLS_FAILED if fault is CLOSED and isinstance(error.__cause__, ssl.SSLError) else fault


class Connections:
    def __init__(self, settings: DispatchSettings) -> None:
        self._receivers = settings.receivers
        self._options: dict[str, dict[str, Any]] = {}
        self._resolver = GuardedResolver(settings.max_receivers)
        self._kept = self._session(keepalive_timeout=_IDLE_SECONDS)
        self._fresh = self._session(force_close=True)

    def post(
        self, receiver: str, url: URL, *, fresh: bool, **request: Any
    ) -> Awaitable[aiohttp.ClientResponse]:
        if receiver not in self._options:
            self._options[receiver] = self._options_for(receiver)
        session = self._fresh if fresh else self._kept
        return session.post(url, allow_redirects=False, **request, **self._options[receiver])

    async def aclose(self) -> None:
        await self._kept.close()
        await self._fresh.close()
        await self._resolver.close()

    def _session(self, **reuse: Any) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, resolver=self._resolver, **reuse),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=MOST_ANSWER_BYTES,
        )

    def _options_for(self, receiver: str) -> dict[str, Any]:
        own, options = self._receivers.get(receiver, ReceiverSettings()), dict[str, Any]()
        if own.proxy:
            options["proxy"] = URL(own.proxy.get_secret_value())
        if receiver.startswith("https:"):
            has_own_tls = own.ca or own.client_certificate
            options["ssl"] = own.tls() if has_own_tls else system_trust("webhooks")
        return options
