"""The system's certificate authorities, which take longer to load than most calls take."""

import ssl
from functools import cache


def system_trust(protocol: str) -> ssl.SSLContext:
    """Each protocol has its own context, since an HTTP client sets ALPN on the one it gets."""
    return _loaded(protocol, ssl.get_default_verify_paths())


@cache
def _loaded(*_: object) -> ssl.SSLContext:
    return ssl.create_default_context()
