"""A private PostgreSQL in a folder: on loopback, behind a password, and never as root."""

import fcntl
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psycopg
from psycopg import sql

from orchestration.errors import UpkeepError
from orchestration.local.binaries import find_binaries

_OPTIONS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "''",
    "max_connections": "200",
    "max_wal_size": "2GB",
    "shared_buffers": "256MB",
    # Errors and statements quote rows.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


class EmbeddedPostgres:
    """Processes share one server. It starts with the first of them and stops with the last."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._membership: IO[str] | None = None

    def url(self, database: str) -> str:
        password, port = (self.folder / "password").read_text(), (self.folder / "port").read_text()
        return f"postgresql://postgres:{password}@127.0.0.1:{port}/{database}"

    def join(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._alone():
            if not (self.folder / "data").exists():
                self._initialise()
            if not self._answers():
                self.start()
            self._membership = (self.folder / "members.lock").open("w")
            fcntl.flock(self._membership, fcntl.LOCK_SH)

    def leave(self) -> None:
        membership, self._membership = self._membership, None
        if membership is None or not self.folder.exists():
            return
        with self._alone(), membership, suppress(BlockingIOError):
            fcntl.flock(membership, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.stop()

    def ensure_database(self, name: str) -> str:
        with self._alone(), psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            if not connection.execute(
                "SELECT 1 FROM pg_database WHERE datname = %s", [name]
            ).rowcount:
                connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self.url(name)

    def start(self) -> None:
        port_file = self.folder / "port"
        port = int(port_file.read_text()) if port_file.exists() else _any_port()
        # A server that is still recovering, or still shutting down, holds its port and its folder.
        for _ in range(60):
            if not self._control("status", check=False):
                break
            if self._answers():
                return
            time.sleep(1)
        while not is_free(port):
            port = _any_port()
        port_file.write_text(str(port))
        options = " ".join(f"-c {name}={value}" for name, value in _OPTIONS.items())
        self._control(
            "start", "--timeout=300", "-l", "{folder}/server.log", "-o", f"-p {port} {options}"
        )

    def stop(self, mode: str = "fast") -> None:
        self._control("stop", "-m", mode, check=False)

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url("postgres"), connect_timeout=5).close()
        except (FileNotFoundError, psycopg.OperationalError):
            return False
        return True

    def _initialise(self) -> None:
        password = self.folder / "password"
        password.touch(mode=0o600)
        password.write_text(secrets.token_hex(16))
        if owner := _unprivileged_user():
            for path in (self.folder, password):
                os.chown(path, owner.pw_uid, owner.pw_gid)
        shutil.rmtree(self.folder / "unfinished", ignore_errors=True)
        self._run(
            find_binaries() / "initdb",
            *("-D", "{folder}/unfinished", "-U", "postgres", "--pwfile={folder}/password"),
            *("--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"),
        )
        (self.folder / "unfinished").rename(self.folder / "data")

    def _control(self, *arguments: str, check: bool = True) -> bool:
        major = int((self.folder / "data" / "PG_VERSION").read_text())
        return self._run(
            find_binaries(major) / "pg_ctl", "-D", "{folder}/data", *arguments, check=check
        )

    def _run(self, program: Path, *arguments: str, check: bool = True) -> bool:
        folder, handle = str(self.folder), os.open(self.folder, os.O_RDONLY)
        as_user: dict[str, Any] = {}
        if user := _unprivileged_user():
            as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            if sys.platform == "linux":
                # An open handle reaches the folder even if only root may enter its parents.
                folder, as_user["pass_fds"] = f"/proc/self/fd/{handle}", [handle]
        try:
            result = subprocess.run(
                [program, *(argument.replace("{folder}", folder) for argument in arguments)],
                cwd="/",
                env={"PATH": os.defpath, "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                **as_user,
            )
        finally:
            os.close(handle)
        if check and result.returncode:
            log = self.folder / "server.log"
            raise UpkeepError(f"{program.name} failed: {result.stderr.strip()} (see {log})")
        return result.returncode == 0

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with (self.folder / "control.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _any_port() -> int:
    # Below the range from which systems pick the ports of outgoing connections.
    return secrets.choice(range(15000, 30000))


def _unprivileged_user() -> pwd.struct_passwd | None:
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None
