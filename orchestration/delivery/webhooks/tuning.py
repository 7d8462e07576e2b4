"""Settings of the whole process that suit a sweep."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from orchestration.common.garbage import collecting_seldom


@contextmanager
def tuned_for_sending() -> Iterator[None]:
    _allow_many_sockets()
    with collecting_seldom():
        yield


def _allow_many_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
