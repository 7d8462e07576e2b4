"""`upkeep up`: migrates, then runs Dagster and the console until it is stopped or a part dies."""

import os
import secrets
from collections.abc import Callable

from orchestration.local.running import only_one
from orchestration.local.services import Addresses, Serve, running_services
from orchestration.local.stack import Watch, require_free, stop_on_signals
from orchestration.settings import Settings


def run_production(
    settings: Settings,
    at: Addresses,
    migrate: Callable[[], list[str]],
    serve: Serve,
    watch: Watch,
    say: Callable[[str], object],
) -> None:
    with only_one(settings, at.ui):
        require_free(at)
        stop = stop_on_signals()
        if applied := migrate():
            say(f"Applied {', '.join(applied)}.")
        links = {
            "UPKEEP_DAGSTER__URL": at.ui,
            "UPKEEP_CONSOLE__URL": settings.console.url or at.api,
        }
        variables = os.environ | links
        if not settings.api_token:  # nobody learns it, so only named tokens work
            variables["UPKEEP_API_TOKEN"] = secrets.token_hex(32)
        with running_services(settings, at, variables, serve, stop) as children:
            if not stop.is_set():
                say(f"Upkeep is running.\n  Console     {at.api}/console\n  Dagster UI  {at.ui}")
            watch(children, stop)
            say("Stopping …")
