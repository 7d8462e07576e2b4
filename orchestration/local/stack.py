"""`upkeep dev`: PostgreSQL, Dagster, the API and perhaps the demo, until Ctrl-C."""

import fcntl
import json
import os
import secrets
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import httpx

from orchestration.database.migrate import migrate
from orchestration.errors import UpkeepError, UsageError
from orchestration.local.databases import application_database
from orchestration.local.demo import running_demo
from orchestration.local.postgres import is_free
from orchestration.local.storage import WORKSPACE_YAML, dagster_home, dagster_instance
from orchestration.settings import Settings
from orchestration.settings.loading import DEV_FILE

_SECONDS_TO_START = 180
_SECONDS_TO_STOP = 20


@dataclass(frozen=True)
class Ports:
    ui: int
    api: int
    demo: int | None


def run_stack(settings: Settings, ports: Ports, say: Callable[[str], object]) -> None:
    stop = threading.Event()
    with ExitStack() as stack:
        stack.enter_context(_only_one(settings.home))
        _require_free(ports)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: stop.set())
        say("Starting PostgreSQL and Dagster …")
        database = stack.enter_context(application_database(settings))
        migrate(database)
        dagster_instance(settings).dispose()
        ui, api = f"http://127.0.0.1:{ports.ui}", f"http://127.0.0.1:{ports.api}"
        token = (
            settings.api_token.get_secret_value() if settings.api_token else secrets.token_hex(16)
        )
        chosen: dict[str, object] = {"dagster": {"url": ui}}
        if token == _remembered_token(settings) or not settings.api_token:
            chosen["api_token"] = token
        if ports.demo:
            chosen |= stack.enter_context(running_demo(database, ports.demo, api, token))
        _remember(settings, chosen)
        environment = os.environ | {
            "UPKEEP_HOME": str(settings.home),
            "UPKEEP_API_TOKEN": token,
            "UPKEEP_DAGSTER__URL": ui,
            "DAGSTER_HOME": str(dagster_home(settings)),
        }
        services = stack.enter_context(_services(ports, environment))
        if _wait_until_up(services, stop, [f"{ui}/server_info", f"{api}/healthz"]):
            shown_token = (
                f"log in with any name and the token: {token}"
                if "api_token" in chosen
                else "log in with your API token"
            )
            say(f"\nUpkeep is running. Ctrl-C stops it.\n\n  Dagster UI  {ui}")
            say(f"  API         {api}/docs ({shown_token})")
            if ports.demo:
                say(f"  Mailbox     http://127.0.0.1:{ports.demo}")
            say("" if settings.database_url else f"  Database    psql {database.url}\n")
        while not stop.wait(1):
            _require_alive(services)
        say("Stopping …")


@contextmanager
def _only_one(home: Path) -> Iterator[None]:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home / "dev.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"`upkeep dev` is already running in {home}") from None
        yield


def _require_free(ports: Ports) -> None:
    options = {"--port": ports.ui, "--api-port": ports.api, "--demo-port": ports.demo}
    for option, port in options.items():
        if port and (not is_free(port) or list(options.values()).count(port) > 1):
            raise UsageError(f"port {port} is taken; free it, or choose another with {option}")


def _remembered_token(settings: Settings) -> str | None:
    file = settings.home / DEV_FILE
    token: str | None = json.loads(file.read_text()).get("api_token") if file.exists() else None
    return token


def _remember(settings: Settings, chosen: dict[str, object]) -> None:
    if not settings.database_url:
        (settings.home / DEV_FILE).touch(mode=0o600)
        (settings.home / DEV_FILE).write_text(json.dumps(chosen))


@contextmanager
def _services(
    ports: Ports, environment: dict[str, str]
) -> Iterator[dict[str, subprocess.Popen[bytes]]]:
    dagster = ["-w", str(WORKSPACE_YAML), "--log-level", "warning"]
    # The daemon replaces its code server every minute, and the old one leaves with a warning.
    dagster += ["--code-server-log-level", "error"]
    commands = {
        "Dagster's web server": [
            "dagster-webserver",
            *dagster,
            "-h",
            "127.0.0.1",
            "-p",
            str(ports.ui),
        ],
        "Dagster's daemon": ["dagster-daemon", "run", *dagster],
        "the API": ["upkeep", "serve", "--port", str(ports.api)],
    }
    services, stopping = {}, threading.Event()
    try:
        for name, (program, *arguments) in commands.items():
            # Each leads a group of its own, so that its runs and code servers stop with it.
            services[name] = subprocess.Popen(
                [Path(sysconfig.get_path("scripts"), program), *arguments],
                env=environment,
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


def _wait_until_up(
    services: dict[str, subprocess.Popen[bytes]], stop: threading.Event, urls: list[str]
) -> bool:
    deadline = time.monotonic() + _SECONDS_TO_START
    with httpx.Client(trust_env=False) as client:
        while not stop.wait(0.3):
            _require_alive(services)
            with suppress(httpx.HTTPError):
                if all(client.get(url).is_success for url in urls):
                    return True
            if time.monotonic() > deadline:
                raise UpkeepError(f"the services did not answer within {_SECONDS_TO_START} seconds")
    return False


def _require_alive(services: dict[str, subprocess.Popen[bytes]]) -> None:
    for name, process in services.items():
        if process.poll() is not None:
            raise UpkeepError(f"{name} ended with status {process.returncode}; see above")
