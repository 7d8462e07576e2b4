"""PgBouncer in transaction mode, in front of a test's database."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.helpers import eventually, free_port
from tests.support.processes import started


@contextmanager
def pooled(pgbouncer, url):
    """Yields the URL that leads through the pooler."""
    server, port = urlsplit(url), free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text(f'"{server.username}" "{server.password}"')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {folder}/users\npool_mode = transaction\n"
            # Any state left in a connection is wiped, and the next transaction gets another.
            "default_pool_size = 3\nserver_reset_query_always = 1\nserver_round_robin = 1\n"
        )
        as_user = ["-u", "nobody"] if os.geteuid() == 0 else []
        with started(pgbouncer, *as_user, f"{folder}/ini", stderr=subprocess.DEVNULL):
            with socket.socket() as probe:
                eventually(lambda: probe.connect_ex(("127.0.0.1", port)) == 0)
            yield url.replace(f":{server.port}/", f":{port}/")
