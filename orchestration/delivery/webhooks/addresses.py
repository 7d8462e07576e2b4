"""Where the sweep may send."""

import ipaddress
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import urlsplit

from orchestration.common.errors import UpkeepError
from orchestration.settings.delivery import receiver_of

NO_RECEIVER = ""
LINK_LOCAL = "the address is link-local"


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
    return LINK_LOCAL if is_link_local(host) else None


def is_link_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_link_local
