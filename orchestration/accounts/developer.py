"""The login of `upkeep dev`, which has every role and so must not outlive that command.

It is no account, and the database knows nothing of it. Its link and its session are files in a
folder that the command keeps locked, so both end with the command, even after `kill -9`.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestration.accounts.hashing import hash_secret, new_secret
from orchestration.common.errors import ForbiddenError
from orchestration.common.local_files import is_locked
from orchestration.common.roles import ROLES, Login
from orchestration.settings import Settings

LOGIN = Login("developer", "link", list(ROLES))


@contextmanager
def developer_link(settings: Settings) -> Iterator[str]:
    """Yield the secret of a link that signs in once."""
    folder, secret = _folder(settings), new_secret()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for earlier in folder.iterdir():
        earlier.unlink()
    with _opened(folder) as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        _file(settings, "link", secret).touch()
        yield secret


def use_link(settings: Settings, link_secret: str) -> str:
    """Return the secret of the session."""
    secret = new_secret()
    with suppress(FileNotFoundError):
        if _is_running(settings):
            _file(settings, "link", link_secret).unlink()
            _file(settings, "session", secret).touch()
            return secret
    raise ForbiddenError("this link is used up or too old; start `upkeep dev` again")


def login_of_session(settings: Settings, secret: str) -> Login | None:
    with suppress(FileNotFoundError):
        age = time.time() - _file(settings, "session", secret).stat().st_mtime
        if age < settings.console.session_lifetime.total_seconds() and _is_running(settings):
            return LOGIN
    return None


def end_session(settings: Settings, secret: str) -> None:
    _file(settings, "session", secret).unlink(missing_ok=True)


def _is_running(settings: Settings) -> bool:
    return is_locked(_folder(settings))


def _folder(settings: Settings) -> Path:
    return settings.home / "developer"


def _file(settings: Settings, kind: str, secret: str) -> Path:
    return _folder(settings) / f"{kind}-{hash_secret(secret)}"


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        yield handle
    finally:
        os.close(handle)
