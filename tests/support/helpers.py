"""Small things that tests and benchmarks both need."""

import random
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

import psycopg

from orchestration.local.postgres import is_free

ROOT = Path(__file__).parents[2]
_PORTS = cycle(random.SystemRandom().sample(range(20_000, 32_000), 12_000))


def sql(url: str, statement: str, *parameters: object) -> list[Any]:
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else []


def free_port() -> int:
    """Below the ports that the system hands out, so that no connection takes it meanwhile."""
    return next(port for port in _PORTS if is_free(port))


def eventually(condition: Callable[[], Any], seconds: float = 30) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"it did not happen within {seconds} s")
        time.sleep(0.05)
    return result
