"""Local files: writing one whole or not at all, and asking whether one is locked."""

import fcntl
import os
import stat
from pathlib import Path
from tempfile import mkstemp

from orchestration.common.errors import ServiceError

DRAFT_SUFFIX = ".draft"


def write_file(path: Path, content: bytes, *, mode: int = 0o600) -> None:
    """A full disk or a crash keeps the old file. One that exists keeps its mode."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            path.write_bytes(content)
        else:
            _replace(path.resolve(), content, mode)
    except OSError as error:
        raise ServiceError(f"cannot write {path}: {error.strerror}") from None


def is_locked(path: Path) -> bool:
    """Whether a process holds an exclusive lock on this file or folder."""
    try:
        handle = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(handle)
    return False


def _replace(path: Path, content: bytes, mode: int) -> None:
    # Programs that read a whole folder pass over a name that begins with a dot.
    descriptor, name = mkstemp(DRAFT_SUFFIX, f".{path.name}.", path.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fchmod(descriptor, stat.S_IMODE(path.stat().st_mode) if path.exists() else mode)
            os.fsync(descriptor)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
