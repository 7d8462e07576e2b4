"""`upkeep dev`: PostgreSQL, Dagster, the API and perhaps the demo, until Ctrl-C."""

import json
import os
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec

from orchestration.accounts.developer import developer_link
from orchestration.common.errors import UsageError
from orchestration.database.migrate import migrate
from orchestration.local.children import Children
from orchestration.local.databases import application_database
from orchestration.local.postgres import is_free
from orchestration.local.running import only_one
from orchestration.local.services import Addresses, Serve, running_services
from orchestration.privacy.obligations_file import update_file
from orchestration.settings import Settings
from orchestration.settings.console import CONSOLE_PATH
from orchestration.settings.sources import DEV_FILE

# Returns when the event is set, and raises if a child has ended.
Watch = Callable[[Children, threading.Event], None]


def run_stack(
    settings: Settings,
    at: Addresses,
    demo_port: int | None,
    serve: Serve,
    watch: Watch,
    say: Callable[[str], object],
) -> None:
    with ExitStack() as stack:
        stack.enter_context(only_one(settings, at.ui))
        require_free(at, demo_port)
        if demo_port and not find_spec("aiosmtpd"):
            raise UsageError("the demo needs the extra `demo`; install dagster-upkeep[demo]")
        stop = stop_on_signals()
        say("Starting PostgreSQL and Dagster …")
        database = stack.enter_context(application_database(settings))
        migrate(database)
        ui, api = at.ui, at.api
        token = (
            settings.api_token.get_secret_value() if settings.api_token else secrets.token_hex(16)
        )
        chosen: dict[str, object] = {"dagster": {"url": ui}, "console": {"url": api}}
        if token == _remembered_token(settings) or not settings.api_token:
            chosen["api_token"] = token
        if demo_port:
            from orchestration.local.demo import running_demo

            chosen |= stack.enter_context(
                running_demo(database, demo_port, api, token, settings.home)
            )
            with database.transaction() as tx:  # the sample data has a hold and a request
                update_file(tx, settings, may_be_missing=True)
        _remember(settings, chosen)
        variables = os.environ | {
            "UPKEEP_API_TOKEN": token,
            "UPKEEP_DAGSTER__URL": ui,
            "UPKEEP_CONSOLE__URL": api,
        }
        children = stack.enter_context(running_services(settings, at, variables, serve, stop))
        if demo_port and not stop.is_set():
            say("Running the checks …")
            _run_checks()
        if not stop.is_set():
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
            if demo_port:
                say(f"  Mailbox     http://127.0.0.1:{demo_port}")
            say("" if settings.database_url else f"  Database    psql {database.url}\n")
        watch(children, stop)
        say("Stopping …")


def _run_checks() -> None:
    """So that the demo's first page has their results. The console also shows a failed run."""
    command = [sys.executable, "-m", "orchestration", "run", "check_compliance", "--by", "the demo"]
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    return stop


def require_free(at: Addresses, demo_port: int | None = None) -> None:
    options = {"--port": at.ui_port, "--api-port": at.api_port, "--demo-port": demo_port}
    options["--read-only-port"] = at.read_only_port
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
