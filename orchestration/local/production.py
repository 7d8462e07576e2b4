"""`upkeep up`: migrates, then runs Dagster and the console until it is stopped or a part dies."""

import os
import secrets
from collections.abc import Callable

from yarl import URL

from orchestration.local.running import only_one
from orchestration.local.services import require_alive, running_services, wait_until_up
from orchestration.local.stack import Ports, require_free, stop_on_signals
from orchestration.local.storage import dagster_home, dagster_instance
from orchestration.settings import Settings


def run_production(
    settings: Settings,
    ports: Ports,
    hosts: tuple[str, str],
    migrate: Callable[[], list[str]],
    say: Callable[[str], object],
) -> None:
    """`hosts` are the addresses that Dagster's UI and the console listen on."""
    with only_one(settings):
        require_free(ports)
        stop = stop_on_signals()
        if applied := migrate():
            say(f"Applied {', '.join(applied)}.")
        with dagster_instance(settings) as instance:
            instance.upgrade()
        ui, api = _own_url(hosts[0], ports.ui), _own_url(hosts[1], ports.api)
        environment = os.environ | {"UPKEEP_HOME": str(settings.home), "UPKEEP_DAGSTER__URL": ui}
        environment["DAGSTER_HOME"] = str(dagster_home(settings))
        if not settings.api_token:  # nobody learns it, so only named tokens work
            environment["UPKEEP_API_TOKEN"] = secrets.token_hex(32)
        with running_services(
            ports.ui, ports.api, environment, *hosts, ports.read_only
        ) as services:
            if wait_until_up(services, stop, [f"{ui}/server_info", f"{api}/healthz"]):
                say(f"Upkeep is running.\n  Console     {api}/console\n  Dagster UI  {ui}")
            while not stop.wait(1):
                require_alive(services)
            say("Stopping …")


def _own_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return str(URL.build(scheme="http", host=host, port=port))
