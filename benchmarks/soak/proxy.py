"""Stands between the workers and PostgreSQL, and can swallow the answer to a COMMIT."""

import asyncio
import threading
from contextlib import suppress


class CommitDropper:
    def __init__(self, server_port: int) -> None:
        self.to_drop = 0
        self._server_port = server_port
        self._relays: set[asyncio.Task[None]] = set()  # the loop keeps only weak references
        self._loop = asyncio.new_event_loop()
        server = self._loop.run_until_complete(asyncio.start_server(self._accept, "127.0.0.1", 0))
        self.port: int = server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relay = self._loop.create_task(self._relay(reader, writer))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)

    async def _relay(
        self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter
    ) -> None:
        has_written = False

        async def upstream() -> None:
            while data := await from_client.read(65536):
                to_server.write(data)
                await to_server.drain()
            to_server.close()

        with suppress(OSError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._server_port)
            sending = asyncio.create_task(upstream())
            try:
                while data := await from_server.read(65536):
                    # Only a commit that changed something is worth losing.
                    has_written |= b"INSERT 0 1" in data or b"UPDATE 1" in data
                    if b"COMMIT\0" in data:
                        if has_written and self.to_drop:
                            self.to_drop -= 1
                            break
                        has_written = False
                    to_client.write(data)
            finally:
                sending.cancel()
                to_server.close()
                await asyncio.gather(sending, return_exceptions=True)
        to_client.close()
