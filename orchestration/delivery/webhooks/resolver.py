"""Looks up the host names of receivers."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

from aiohttp.abc import AbstractResolver, ResolveResult

from orchestration.delivery.webhooks.addresses import LINK_LOCAL, UnusableUrlError, is_link_local


class GuardedResolver(AbstractResolver):
    """Leaves out link-local addresses. What it returns is what is dialled."""

    def __init__(self, threads: int) -> None:
        # The event loop's few threads would let two dead name servers hold up every receiver.
        self._threads = ThreadPoolExecutor(threads)

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        found = await asyncio.wrap_future(
            self._threads.submit(socket.getaddrinfo, host, port, family, socket.SOCK_STREAM)
        )
        allowed = [
            ResolveResult(hostname=host, host=ip, port=port, family=kind, proto=proto, flags=0)
            for kind, _, proto, _, address in found
            if not is_link_local(ip := str(address[0]))
        ]
        if not allowed:
            raise UnusableUrlError(LINK_LOCAL)
        return allowed

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
