"""Stops the process groups of the services.

As a program it reads their ids from its input, and stops them when that input ends, which it does
with the parent, even one that is killed. Then it removes the folder that it was given. It needs the
standard library alone, to stay small.
"""

import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress

_SECONDS_TO_STOP = 20


def stop_groups(groups: Collection[int], reap: Callable[[], object] = lambda: None) -> None:
    """A child that has ended stays in its group until its parent calls `reap`."""

    def signal_all(number: int) -> bool:
        reap()
        reached = False
        for group in groups:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
                reached = True
        return reached

    signal_all(signal.SIGTERM)
    deadline = time.monotonic() + _SECONDS_TO_STOP
    while signal_all(0) and time.monotonic() < deadline:
        time.sleep(0.1)
    signal_all(signal.SIGKILL)


if __name__ == "__main__":
    stop_groups([int(line) for line in sys.stdin])
    shutil.rmtree(sys.argv[1], ignore_errors=True)
