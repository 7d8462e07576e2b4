"""The lock that `up` or `dev` holds while it runs. Its file says which jobs start by themselves."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from orchestration.common.errors import UsageError
from orchestration.common.local_files import is_locked
from orchestration.common.wording import listed
from orchestration.settings import Settings

_LOCK_FILE = "dev.lock"
_URL_FILE = "dagster.url"


@contextmanager
def only_one(settings: Settings, dagster_url: str) -> Iterator[None]:
    home = settings.home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home / _LOCK_FILE).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"`upkeep dev` or `upkeep up` is already running in {home}") from None
        lock.truncate(0)
        print(*_automatic_jobs(settings), file=lock, flush=True)
        (home / _URL_FILE).write_text(dagster_url)
        yield


def dagster_url_in_force(settings: Settings) -> str:
    """The running Upkeep's address for Dagster, which its command line may have changed."""
    file = settings.home / _URL_FILE
    is_running = is_locked(settings.home / _LOCK_FILE) and file.exists()
    return file.read_text() if is_running else settings.dagster.url


def other_jobs_in_force(settings: Settings) -> str | None:
    """How the live jobs of the Upkeep that is running differ from those of these settings."""
    running, here = _running_jobs(settings), _automatic_jobs(settings)
    if running is None or running == here:
        return None
    parts = {"still live": running - here, "not yet live": here - running}
    differences = (f"{state}: {listed(sorted(jobs))}" for state, jobs in parts.items() if jobs)
    return f"The running Upkeep was started with other settings; there, {'; '.join(differences)}"


def _automatic_jobs(settings: Settings) -> set[str]:
    return {
        job for job in settings.job_names if settings.job(job).enabled and settings.is_live(job)
    }


def _running_jobs(settings: Settings) -> set[str] | None:
    file = settings.home / _LOCK_FILE
    return set(file.read_text().split()) if is_locked(file) else None
