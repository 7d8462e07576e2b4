"""Starts, watches and stops the child processes of `upkeep dev` and `upkeep up`."""

import os
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import httpx

from orchestration.errors import UpkeepError
from orchestration.local.storage import WORKSPACE_YAML
from orchestration.settings.files import pinned

_SECONDS_TO_START = 180
_SECONDS_TO_STOP = 20

Services = dict[str, subprocess.Popen[bytes]]


@contextmanager
def running_services(
    ui_port: int,
    api_port: int,
    environment: dict[str, str],
    ui_host: str = "127.0.0.1",
    api_host: str = "127.0.0.1",
    read_only_port: int | None = None,
) -> Iterator[Services]:
    dagster = ["-w", str(WORKSPACE_YAML), "--log-level", "warning"]
    # The daemon replaces its code server every minute, and the old one leaves with a warning.
    dagster += ["--code-server-log-level", "error"]
    web_server = ["dagster-webserver", *dagster, "-h", ui_host, "-p"]
    commands = {
        "Dagster's web server": [*web_server, str(ui_port)],
        "Dagster's daemon": ["dagster-daemon", "run", *dagster],
        "the API": ["upkeep", "serve", "--host", api_host, "--port", str(api_port)],
    }
    if read_only_port:
        commands["Dagster's read-only server"] = [*web_server, str(read_only_port), "--read-only"]
    services, stopping = {}, threading.Event()
    try:
        for name, (program, *arguments) in commands.items():
            # Each leads a group of its own, so that its runs and code servers stop with it.
            services[name] = subprocess.Popen(
                [Path(sysconfig.get_path("scripts"), program), *arguments],
                env=pinned(environment),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            threading.Thread(
                target=_relay, args=[services[name].stdout, stopping], daemon=True
            ).start()
        yield services
    finally:
        stopping.set()
        _stop(list(services.values()))


def wait_until_up(services: Services, stop: threading.Event, urls: list[str]) -> bool:
    deadline = time.monotonic() + _SECONDS_TO_START
    with httpx.Client(trust_env=False) as client:
        while not stop.wait(0.3):
            require_alive(services)
            with suppress(httpx.HTTPError):
                if all(client.get(url).is_success for url in urls):
                    return True
            if time.monotonic() > deadline:
                raise UpkeepError(f"the services did not answer within {_SECONDS_TO_START} seconds")
    return False


def require_alive(services: Services) -> None:
    for name, process in services.items():
        if process.poll() is not None:
            raise UpkeepError(f"{name} ended with status {process.returncode}; see above")


def _relay(output: IO[bytes], stopping: threading.Event) -> None:
    """Leaves out the steps of runs, which the UI shows, and the tracebacks of being stopped."""
    for line in output:
        if b" - DEBUG - " not in line and not stopping.is_set():
            with suppress(OSError):  # the pipe must be drained even with the terminal gone
                print(line.decode(errors="replace"), end="", file=sys.stderr, flush=True)


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    def signal_groups(number: int) -> bool:
        reached = False
        for process in processes:
            process.poll()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, number)
                reached = True
        return reached

    signal_groups(signal.SIGTERM)
    deadline = time.monotonic() + _SECONDS_TO_STOP
    while signal_groups(0) and time.monotonic() < deadline:
        time.sleep(0.1)
    signal_groups(signal.SIGKILL)
