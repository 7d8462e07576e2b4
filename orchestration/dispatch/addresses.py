"""Where the sweep may send."""

import ipaddress
import socket
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from orchestration.settings.sections import receiver_of

NO_RECEIVER = ""


class RefusedAddressError(OSError):
    pass


@lru_cache(maxsize=4096)
def receiver_for(origin: str) -> str:
    return receiver_of(origin) or NO_RECEIVER


def objection_to(receiver: str, allowed_hosts: Sequence[str] | None) -> str | None:
    if receiver == NO_RECEIVER:
        return "the URL is missing, malformed, or not http or https"
    if allowed_hosts is not None:
        host = urlsplit(receiver).hostname or ""
        if not any(fnmatchcase(host, pattern.lower()) for pattern in allowed_hosts):
            return "the host is not in dispatch.allowed_hosts"
    return None


def guarded_socket(address_info: tuple[int, int, int, str, tuple[Any, ...]]) -> socket.socket:
    """Make the socket for one resolved address. Judging it here leaves DNS no second chance."""
    family, kind, protocol, _, (host, *_) = address_info
    # A literal reaches this point as it was written, and 2851995905 is a literal too.
    for *_, (plain, *_) in socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST):
        address = ipaddress.ip_address(plain)
        if (getattr(address, "ipv4_mapped", None) or address).is_link_local:
            raise RefusedAddressError("the address is link-local")
    return socket.socket(family, kind, protocol)
