"""`upkeep dev`: PostgreSQL, Dagster, the API and perhaps the demo, until Ctrl-C."""

import json
import os
import secrets
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from orchestration.accounts.developer import developer_link
from orchestration.database.migrate import migrate
from orchestration.errors import UsageError
from orchestration.local.databases import application_database
from orchestration.local.demo import running_demo
from orchestration.local.postgres import is_free
from orchestration.local.running import only_one
from orchestration.local.services import require_alive, running_services, wait_until_up
from orchestration.local.storage import dagster_home, dagster_instance
from orchestration.settings import Settings
from orchestration.settings.console import CONSOLE_PATH
from orchestration.settings.sources import DEV_FILE


@dataclass(frozen=True)
class Ports:
    ui: int
    api: int
    demo: int | None
    read_only: int | None = None


def run_stack(settings: Settings, ports: Ports, say: Callable[[str], object]) -> None:
    with ExitStack() as stack:
        stack.enter_context(only_one(settings))
        require_free(ports)
        stop = stop_on_signals()
        say("Starting PostgreSQL and Dagster …")
        database = stack.enter_context(application_database(settings))
        migrate(database)
        dagster_instance(settings).dispose()
        ui, api = f"http://127.0.0.1:{ports.ui}", f"http://127.0.0.1:{ports.api}"
        token = (
            settings.api_token.get_secret_value() if settings.api_token else secrets.token_hex(16)
        )
        chosen: dict[str, object] = {"dagster": {"url": ui}, "console": {"url": api}}
        if token == _remembered_token(settings) or not settings.api_token:
            chosen["api_token"] = token
        if ports.demo:
            chosen |= stack.enter_context(
                running_demo(database, ports.demo, api, token, settings.home)
            )
        _remember(settings, chosen)
        environment = os.environ | {
            "UPKEEP_HOME": str(settings.home),
            "UPKEEP_API_TOKEN": token,
            "UPKEEP_DAGSTER__URL": ui,
            "UPKEEP_CONSOLE__URL": api,
            "DAGSTER_HOME": str(dagster_home(settings)),
        }
        services = stack.enter_context(running_services(ports.ui, ports.api, environment))
        if wait_until_up(services, stop, [f"{ui}/server_info", f"{api}/healthz"]):
            shown_token = (
                f"log in with any name and the token: {token}"
                if "api_token" in chosen
                else "log in with your API token"
            )
            secret = stack.enter_context(developer_link(settings))
            link = f"{api}{CONSOLE_PATH}/sign-in/link#{secret}"
            say(f"\nUpkeep is running. Ctrl-C stops it.\n\n  Console     {link} (signs in once)")
            say(f"  Dagster UI  {ui}")
            say(f"  API         {api}/docs ({shown_token})")
            if ports.demo:
                say(f"  Mailbox     http://127.0.0.1:{ports.demo}")
            say("" if settings.database_url else f"  Database    psql {database.url}\n")
        while not stop.wait(1):
            require_alive(services)
        say("Stopping …")


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    return stop


def require_free(ports: Ports) -> None:
    options = {"--port": ports.ui, "--api-port": ports.api, "--demo-port": ports.demo}
    options["--read-only-port"] = ports.read_only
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
