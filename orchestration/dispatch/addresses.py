"""Where the sweep may send."""

import asyncio
import ipaddress
import socket
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import urlsplit

from aiohttp.abc import AbstractResolver, ResolveResult

from orchestration.errors import UpkeepError
from orchestration.settings.delivery import receiver_of

NO_RECEIVER = ""
_LINK_LOCAL = "the address is link-local"


class UnusableUrlError(UpkeepError):
    """No request was made, and none ever could be."""


@lru_cache(maxsize=4096)
def receiver_for(origin: str) -> str:
    return receiver_of(origin) or NO_RECEIVER


@lru_cache(maxsize=4096)
def objection_to(receiver: str, allowed_hosts: tuple[str, ...] | None) -> str | None:
    if receiver == NO_RECEIVER:
        return "the URL is missing, malformed, or not http or https"
    host = urlsplit(receiver).hostname or ""
    if allowed_hosts is not None and not any(
        fnmatchcase(host, pattern.lower()) for pattern in allowed_hosts
    ):
        return "the host is not in dispatch.allowed_hosts"
    # aiohttp does not ask its resolver about a literal address.
    return _LINK_LOCAL if is_link_local(host) else None


def is_link_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_link_local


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
            raise UnusableUrlError(_LINK_LOCAL)
        return allowed

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
