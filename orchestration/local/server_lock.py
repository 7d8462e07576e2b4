"""Tells whether a PostgreSQL works on a folder, whichever container it is in.

A process id means nothing in another container, so `postmaster.pid` and `pg_ctl status` cannot
tell. The server's processes inherit a file lock instead, which lasts until the last of them ends.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orchestration.common.local_files import is_locked

_SOCKET_LINE = 4  # of postmaster.pid, from 0


@dataclass(frozen=True)
class ServerLock:
    folder: Path

    @contextmanager
    def taken(self) -> Iterator[int]:
        """Yield the handle that a new server must inherit."""
        with self._file.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            lock.truncate(0)
            print(_namespace(), end="", file=lock, flush=True)
            yield lock.fileno()

    def is_held(self) -> bool:
        return is_locked(self._file)

    def is_held_here(self) -> bool:
        """Whether the id in `postmaster.pid` names the server for this process too."""
        return self.is_held() and self._file.read_text() == _namespace()

    def wait_until_free(self) -> None:
        with self._file.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)

    def may_run_without_it(self) -> bool:
        """Whether a server is at work that Upkeep 0.2 started, with neither lock nor socket."""
        try:
            lines = (self.folder / "data/postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        if "".join(lines[_SOCKET_LINE : _SOCKET_LINE + 1]).strip():
            return False
        # A server keeps its log open, and Linux grants no read lease on a file open for writing.
        with suppress(OSError), (self.folder / "server.log").open() as log:
            fcntl.fcntl(log, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            return False
        return True

    @property
    def _file(self) -> Path:
        return self.folder / "server.lock"


def _namespace() -> str:
    return str(Path("/proc/self/ns/pid").readlink())
