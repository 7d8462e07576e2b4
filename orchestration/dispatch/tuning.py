"""Settings of the whole process that suit a sweep."""

import gc
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_USUAL_THRESHOLDS = gc.get_threshold()


@contextmanager
def tuned_for_sending() -> Iterator[None]:
    _allow_many_sockets()
    # Each request makes short-lived objects, and the collector would keep scanning all others.
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*_USUAL_THRESHOLDS)


def _allow_many_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
