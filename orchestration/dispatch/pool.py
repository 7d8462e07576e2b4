"""Dials receivers, and keeps their connections between two requests. The lanes set the limits."""

import asyncio
import socket
import ssl
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from aiohappyeyeballs import AddrInfoType, start_connection
from yarl import URL

from orchestration.dispatch.addresses import is_link_local
from orchestration.dispatch.connection import Connection, NoAnswerError

# Servers drop idle connections, and a request that meets that costs an attempt.
_IDLE_SECONDS = 1
_SECONDS_BEFORE_NEXT_ADDRESS = 0.25


class UnusableUrlError(NoAnswerError):
    """No request was made, and none ever could be."""


class Pool:
    def __init__(self, most_receivers: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._idle: dict[str, list[Connection]] = defaultdict(list)
        self._look_ups: dict[str, asyncio.Future[list[AddrInfoType]]] = {}
        # The event loop's few threads would let two dead name servers hold up every receiver.
        self._resolver = ThreadPoolExecutor(most_receivers)
        self._tidy()

    def take_idle(self, receiver: str) -> Connection | None:
        idle = self._idle[receiver]
        while idle:
            if _is_fresh(connection := idle.pop()):
                return connection
            connection.close()
        return None

    def put_back(self, receiver: str, connection: Connection) -> None:
        self._idle[receiver].append(connection)

    async def dial(self, receiver: str, seconds: float) -> Connection:
        try:
            async with asyncio.timeout(seconds):
                return await self._connect(URL(receiver), await self._addresses(receiver))
        except TimeoutError:
            raise NoAnswerError("no connection within the connect timeout") from None
        except ssl.SSLCertVerificationError:
            raise NoAnswerError("the TLS certificate was not accepted") from None
        except ssl.SSLError:
            raise NoAnswerError("the TLS handshake failed") from None
        except OSError:
            raise NoAnswerError("the connection was refused or could not be made") from None

    def close(self) -> None:
        self._next_tidying.cancel()
        self._resolver.shutdown(wait=False, cancel_futures=True)
        for idle in self._idle.values():
            for connection in idle:
                connection.close()

    async def _addresses(self, receiver: str) -> list[AddrInfoType]:
        if receiver not in self._look_ups:
            self._look_ups[receiver] = self._loop.run_in_executor(
                self._resolver, _look_up, receiver
            )
        found = await asyncio.shield(self._look_ups[receiver])
        if not found:
            raise NoAnswerError("the host name could not be looked up")
        # What is judged here is what is dialled, which leaves DNS no second chance.
        if allowed := [each for each in found if not is_link_local(each[4][0])]:
            return allowed
        raise UnusableUrlError("the address is link-local")

    async def _connect(self, url: URL, addresses: list[AddrInfoType]) -> Connection:
        is_secure = url.scheme == "https"
        _, connection = await self._loop.create_connection(
            Connection,
            sock=await start_connection(
                addresses, happy_eyeballs_delay=_SECONDS_BEFORE_NEXT_ADDRESS
            ),
            ssl=self._tls if is_secure else None,
            server_hostname=str(url.raw_host).rstrip(".") if is_secure else None,
        )
        return connection

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _tidy(self) -> None:
        self._look_ups = {name: each for name, each in self._look_ups.items() if not each.done()}
        for receiver, idle in list(self._idle.items()):
            while idle and not _is_fresh(idle[0]):
                idle.pop(0).close()
            if not idle:
                del self._idle[receiver]
        self._next_tidying: asyncio.TimerHandle = self._loop.call_later(_IDLE_SECONDS, self._tidy)


def _look_up(receiver: str) -> list[AddrInfoType]:
    url = URL(receiver)
    try:
        return list(socket.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM))
    except OSError:
        return []


def _is_fresh(connection: Connection) -> bool:
    return connection.is_open and time.monotonic() - connection.idle_since < _IDLE_SECONDS
