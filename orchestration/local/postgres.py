"""A private PostgreSQL in a folder: on loopback, behind a password, and never as root."""

import fcntl
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import psycopg
from psycopg import sql

from orchestration.common.errors import UpkeepError
from orchestration.local.binaries import find_binaries
from orchestration.local.server_lock import ServerLock

_SECONDS_TO_WAIT = 60
_OPTIONS = {
    "listen_addresses": "127.0.0.1",
    # Another container has a loopback of its own. The path counts from the data, and so is short.
    "unix_socket_directories": "..",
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
        self._lock = ServerLock(folder)
        self._membership: IO[str] | None = None
        self._is_on_loopback = True

    def url(self, database: str) -> str:
        return self._url(database, on_loopback=self._is_on_loopback)

    def join(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._alone():
            if not (self.folder / "data").exists():
                self._initialise()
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

    def restart_when_gone(self) -> None:
        """A server ends with the container that started it, though others may still need it."""

        def watch() -> None:
            with suppress(OSError, UpkeepError):  # whoever needs the server next reports it
                while self._lock.is_held():
                    self._lock.wait_until_free()
                    with self._alone():
                        if self._membership is None:
                            return
                        self.start()

        threading.Thread(target=watch, daemon=True).start()

    def is_running(self) -> bool:
        return self._answers() or self._lock.is_held() or self._lock.may_run_without_it()

    def has_database(self, name: str) -> bool:
        with psycopg.connect(self.url("postgres")) as connection:
            found = connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name])
            return bool(found.rowcount)

    def ensure_database(self, name: str) -> str:
        with self._alone(), psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            if not self.has_database(name):
                connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self.url(name)

    def start(self) -> None:
        """Start a server, unless one is at work on the folder."""
        deadline = time.monotonic() + _SECONDS_TO_WAIT
        while not self._answers():
            if not self._lock.is_held():
                return self._start_anew()
            # A server that is still recovering, or still shutting down, holds its folder.
            if time.monotonic() > deadline:
                raise UpkeepError(
                    f"a PostgreSQL is at work on {self.folder}, and does not answer; "
                    "see server.log there, and stop it from where it was started"
                )
            time.sleep(0.2)
        return None

    def stop(self, mode: str = "fast") -> None:
        """A server that another container started is left running."""
        if self._lock.is_held_here():
            self._control("stop", "-m", mode, check=False)

    def _start_anew(self) -> None:
        if self._lock.may_run_without_it():
            raise UpkeepError(
                f"a PostgreSQL that an earlier Upkeep started may be at work on {self.folder}, "
                "and cannot be reached from here. Run this command where that Upkeep runs, or "
                "stop it. If you are sure that none runs, remove data/postmaster.pid there"
            )
        port_file = self.folder / "port"
        port = int(port_file.read_text()) if port_file.exists() else _any_port()
        while not is_free(port):
            port = _any_port()
        options = " ".join(f"-c {name}={value}" for name, value in _OPTIONS.items())
        arguments = "--timeout=300", "-l", "{folder}/server.log", "-o", f"-p {port} {options}"
        with self._lock.taken() as lock:
            # PostgreSQL would take any process that now has the id in these for a living server.
            for stale in (self.folder / "data/postmaster.pid", *self.folder.glob(".s.PGSQL.*")):
                stale.unlink(missing_ok=True)
            port_file.write_text(str(port))
            self._control("start", *arguments, inherited=[lock])
        self._is_on_loopback = True

    def _answers(self) -> bool:
        """Try loopback, and then the socket in the folder. `url` keeps to the one that answers."""
        for on_loopback in (True, False):
            with suppress(FileNotFoundError, psycopg.OperationalError):
                url = self._url("postgres", on_loopback=on_loopback)
                psycopg.connect(url, connect_timeout=5).close()
                self._is_on_loopback = on_loopback
                return True
        return False

    def _url(self, database: str, *, on_loopback: bool) -> str:
        password, port = (self.folder / "password").read_text(), (self.folder / "port").read_text()
        if on_loopback:
            return f"postgresql://postgres:{password}@127.0.0.1:{port}/{database}"
        where = f"host={_short_path(self.folder)}&port={port}"
        return f"postgresql://postgres:{password}@/{database}?{where}"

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

    def _control(self, *arguments: str, check: bool = True, inherited: Sequence[int] = ()) -> None:
        major = int((self.folder / "data" / "PG_VERSION").read_text())
        program = find_binaries(major) / "pg_ctl"
        self._run(program, "-D", "{folder}/data", *arguments, check=check, inherited=inherited)

    def _run(
        self, program: Path, *arguments: str, check: bool = True, inherited: Sequence[int] = ()
    ) -> None:
        folder, handle = str(self.folder), os.open(self.folder, os.O_RDONLY)
        as_user: dict[str, Any] = {}
        if user := _unprivileged_user():
            as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            # An open handle reaches the folder even if only root may enter its parents.
            folder, inherited = f"/proc/self/fd/{handle}", [*inherited, handle]
        try:
            result = subprocess.run(
                [program, *(argument.replace("{folder}", folder) for argument in arguments)],
                cwd="/",
                env={"PATH": os.defpath, "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                pass_fds=inherited,
                **as_user,
            )
        finally:
            os.close(handle)
        if check and result.returncode:
            log = self.folder / "server.log"
            raise UpkeepError(f"{program.name} failed: {result.stderr.strip()} (see {log})")

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with (self.folder / "control.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


@cache
def _short_path(folder: Path) -> str:
    """A socket's path may have 107 bytes. This one lasts as long as the process."""
    return f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}"


def _any_port() -> int:
    # Below the range from which systems pick the ports of outgoing connections.
    return secrets.choice(range(15000, 30000))


def _unprivileged_user() -> pwd.struct_passwd | None:
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None
