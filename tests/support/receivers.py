"""Cheap HTTP receivers in a process of their own, each on its own port, with one ledger."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import httpx
import uvloop

from tests.support.helpers import ROOT

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_ID = re.compile(rb"webhook-id: (\S+)")
CLOSE_USED = 1  # close a connection that was used before, just as a request arrives on it
GARBLE = 999  # answer with two Content-Length headers
_MORE_HEADERS = {429: b"Retry-After: 1\r\n", GARBLE: b"Content-Length: 7\r\n"}


@dataclass(frozen=True)
class Receivers:
    urls: list[str]
    client: httpx.Client

    def ask(self, what: str, **content: object) -> Any:
        return self.client.post(f"/{what}", json=content).json()

    def behave(self, number: int, *, status: int = 204, delay: float = 0) -> None:
        """The status may also be one of `CLOSE_USED` and `GARBLE`."""
        self.ask("behave", number=number, status=status, delay=delay)


@contextmanager
def running_receivers(count: int) -> Iterator[Receivers]:
    command = [sys.executable, "-m", __name__, str(count)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as process:
        try:
            assert process.stdout
            *urls, control = json.loads(process.stdout.readline())
            with httpx.Client(base_url=control, trust_env=False, timeout=60) as client:
                yield Receivers(urls, client)
        finally:
            process.kill()


@dataclass
class _State:
    behaviour: dict[int, tuple[int, float]] = field(default_factory=dict)
    requests: Counter[str] = field(default_factory=Counter)
    accepted: Counter[str] = field(default_factory=Counter)
    # Id, path and time of each accepted request that has a path.
    with_path: list[tuple[str, str, float]] = field(default_factory=list)
    total: int = 0
    last_at: dict[int, float] = field(default_factory=dict)

    def control(self, what: str, content: dict[str, Any]) -> object:
        match what:
            case "/behave":
                self.behaviour[content["number"]] = content["status"], content["delay"]
            case "/ledger":
                return {"requests": self.requests, "accepted": self.accepted}
            case "/with_path":
                return self.with_path
        return {"total": self.total, "last_at": self.last_at}


class _Connection(asyncio.Protocol):
    def __init__(self, state: _State, number: int | None) -> None:
        self._state, self._number, self._buffer = state, number, b""
        self._is_used = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        head, complete, body = self._buffer.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not complete or (length and len(body) < int(length[1])):
            return None
        self._buffer, state = b"", self._state
        if self._number is None:
            answer = state.control(head.split()[1].decode(), json.loads(body))
            return self._answer(200, json.dumps(answer).encode())
        status, delay = state.behaviour.get(self._number, (204, 0))
        was_used, self._is_used = self._is_used, True
        if status == CLOSE_USED:
            if was_used:
                return self._transport.close()
            status = 204
        state.total += 1
        state.last_at[self._number] = time.time()
        if found := _ID.search(head):
            state.requests[found[1].decode()] += 1
            state.accepted[found[1].decode()] += status < 300
            if status < 300 and not head.startswith(b"POST / "):
                state.with_path.append((found[1].decode(), head.split()[1].decode(), time.time()))
        if delay:
            asyncio.get_running_loop().call_later(delay, self._answer, status)
            return None
        return self._answer(status)

    def _answer(self, status: int, body: bytes = b"") -> None:
        if not self._transport.is_closing():
            head = b"HTTP/1.1 %d X\r\n%s" % (status, _MORE_HEADERS.get(status, b""))
            self._transport.write(head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


async def _serve(count: int) -> None:
    state, urls = _State(), []
    for number in [*range(count), None]:
        connection = partial(_Connection, state, number)
        server = await asyncio.get_running_loop().create_server(connection, "127.0.0.1", 0)
        urls.append(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    print(json.dumps(urls), flush=True)
    await asyncio.sleep(2 * 3600)  # longer than any benchmark


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
