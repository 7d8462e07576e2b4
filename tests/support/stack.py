"""`upkeep dev` as a child process."""

import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.helpers import eventually, free_port

UPKEEP = Path(sys.executable).with_name("upkeep")


@dataclass(frozen=True)
class Stack:
    process: "subprocess.Popen[bytes]"
    log: Path
    ui: str
    api: str
    demo: str

    @property
    def token(self) -> str:
        return self._printed(r"token: (\w+)")

    @property
    def database(self) -> str:
        return self._printed(r"psql (\S+)")

    def _printed(self, pattern: str) -> str:
        return str(re.findall(pattern, self.log.read_text())[0])


def kill_with_children(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def running_stack(
    folder: Path, environment: Mapping[str, str], *options: str, upkeep: Path = UPKEEP
) -> Iterator[Stack]:
    ports = {option: free_port() for option in ("--port", "--api-port", "--demo-port")}
    command = [upkeep, "dev", *options, *(f"{option}={port}" for option, port in ports.items())]
    log = folder / "dev.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        eventually(
            lambda: process.poll() is not None or re.search(r"API .*\n(.*\n)*\n", log.read_text()),
            180,
        )
        if process.poll() is not None:
            raise RuntimeError(log.read_text())
        yield Stack(process, log, *(f"http://127.0.0.1:{port}" for port in ports.values()))
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            kill_with_children(process.pid)
            raise
