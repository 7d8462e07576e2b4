"""Where the sweep may send."""

import ipaddress
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import urlsplit

from orchestration.settings.delivery import receiver_of

NO_RECEIVER = ""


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


def is_link_local(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_link_local
