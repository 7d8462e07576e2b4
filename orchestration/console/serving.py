"""Serves the API and the console."""

import socket
import threading

import uvicorn

from orchestration.common.errors import UsageError
from orchestration.console.app import create_server
from orchestration.settings import load_settings


def serve(host: str, port: int, stop: threading.Event | None = None) -> None:
    """Until `stop` is set, or in the main thread until a signal comes."""
    api = create_server(load_settings())
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}") from None

    class Server(uvicorn.Server):
        async def on_tick(self, counter: int) -> bool:
            return await super().on_tick(counter) or bool(stop and stop.is_set())

    # Event streams never end by themselves, so shutting down must not wait for them.
    Server(uvicorn.Config(api, log_level="warning", timeout_graceful_shutdown=3)).run([listener])
