"""The services that `upkeep dev` and `upkeep up` run: Dagster's three, and the API."""

import json
import os
import subprocess
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from yarl import URL

from orchestration.common.errors import UpkeepError
from orchestration.common.redaction import clean
from orchestration.local.children import Children
from orchestration.local.dagster_home import dagster_home
from orchestration.local.databases import dagster_database_url
from orchestration.settings import Settings
from orchestration.settings.files import pinned

_SECONDS_TO_START = 180
_PROGRAMS = Path(sysconfig.get_path("scripts"))
_QUIET = ("--log-level", "warning")

Serve = Callable[[str, int, threading.Event], None]  # on a host and port, until the event is set


@dataclass(frozen=True)
class Addresses:
    ui_port: int
    api_port: int
    ui_host: str = "127.0.0.1"
    api_host: str = "127.0.0.1"
    read_only_port: int | None = None

    @property
    def ui(self) -> str:
        return _own_url(self.ui_host, self.ui_port)

    @property
    def api(self) -> str:
        return _own_url(self.api_host, self.api_port)


@contextmanager
def running_services(
    settings: Settings,
    at: Addresses,
    variables: dict[str, str],
    serve: Serve,
    stop: threading.Event,
) -> Iterator[Children]:
    """Yields once they answer, or once `stop` is set."""
    own = {"UPKEEP_HOME": str(settings.home), "DAGSTER_HOME": str(dagster_home(settings))}
    environment = pinned(variables | own)
    os.environ.update(environment)  # for the API, and for the links in this process's alerts
    _migrate_dagster(settings, environment)
    # The folder is private, and its path is short enough for a socket.
    with (
        TemporaryDirectory(prefix="upkeep-") as folder,
        closing(Children(environment, folder)) as children,
    ):
        # A process of its own would load all of Upkeep's code a second time.
        children.start_thread("the API", partial(serve, at.api_host, at.api_port))
        workspace = _start_code_server(children, Path(folder), stop)
        if not stop.is_set():
            _start_dagster(children, workspace, at)
        with httpx.Client(trust_env=False) as client:
            urls = f"{at.ui}/server_info", f"{at.api}/healthz"
            _wait_until(lambda: all(client.get(url).is_success for url in urls), children, stop)
        yield children


def _migrate_dagster(settings: Settings, environment: dict[str, str]) -> None:
    """In a process of its own, so that this one stays small."""
    dagster_database_url(settings)  # an embedded server then lasts as long as this process
    command = [str(_PROGRAMS / "dagster"), "instance", "migrate"]
    ended = subprocess.run(command, env=environment, capture_output=True, start_new_session=True)
    if ended.returncode:
        last_line = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UpkeepError(f"Dagster's database could not be prepared: {clean(last_line, 500)}")


def _start_code_server(children: Children, folder: Path, stop: threading.Event) -> Path:
    """Return a workspace that names it. A server of the daemon's own is replaced each minute."""
    socket, workspace = folder / "code.socket", folder / "workspace.yaml"
    # Loading lazily, it outlasts an error in the definitions, and tells whoever asks.
    code = ["-m", "orchestration.definitions", "--location-name", "upkeep", "--lazy-load-user-code"]
    command = [_PROGRAMS / "dagster", "api", "grpc", "--socket", socket, *code, *_QUIET]
    children.start("Dagster's code server", command)
    location = {"grpc_server": {"socket": str(socket), "location_name": "upkeep"}}
    workspace.write_text(json.dumps({"load_from": [location]}))
    _wait_until(socket.exists, children, stop)
    return workspace


def _start_dagster(children: Children, workspace: Path, at: Addresses) -> None:
    options = ["-w", workspace, *_QUIET]
    web_server = [_PROGRAMS / "dagster-webserver", *options, "-h", at.ui_host, "-p"]
    children.start("Dagster's daemon", [_PROGRAMS / "dagster-daemon", "run", *options])
    children.start("Dagster's web server", [*web_server, at.ui_port])
    if at.read_only_port:
        children.start(
            "Dagster's read-only server", [*web_server, at.read_only_port, "--read-only"]
        )


def _wait_until(is_up: Callable[[], bool], children: Children, stop: threading.Event) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while not stop.wait(0.2):
        children.require_alive()
        with suppress(httpx.HTTPError):
            if is_up():
                return
        if time.monotonic() > deadline:
            raise UpkeepError(f"the services did not answer within {_SECONDS_TO_START} seconds")


def _own_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return str(URL.build(scheme="http", host=host, port=port))
