"""Keeps Python's garbage collector out of the way of work on many rows."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_USUAL_THRESHOLDS = gc.get_threshold()


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Each row makes short-lived objects, and the collector would keep scanning all others."""
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*_USUAL_THRESHOLDS)
