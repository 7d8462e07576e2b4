import gc
import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from argon2 import PasswordHasher, profiles
from hypothesis import settings as hypothesis_settings

from orchestration.cli import main
from tests.support.application import Application, Cluster, Printed
from tests.support.pooler import pooled
from tests.support.servers import Mailbox, WebServer
from tests.support.shop import open_shop

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def current_frames_without_collecting(current_frames=sys._current_frames):
    """Python 3.11 deadlocks if a collection frees a `threading.local` during this call.

    SlipCover, which measures coverage in CI, makes the call again and again.
    """
    gc.disable()
    try:
        return current_frames()
    finally:
        gc.enable()


sys._current_frames = current_frames_without_collecting


def pytest_collection_finish():
    """Otherwise each full collection of garbage would walk through all of Dagster's code."""
    gc.freeze()


@pytest.fixture(scope="session")
def cluster():
    """In memory where there is room, since each test copies a database."""
    has_room = Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > 4e9
    with (
        TemporaryDirectory(dir="/dev/shm" if has_room else None) as folder,
        Cluster(Path(folder)) as running,
    ):
        yield running


@pytest.fixture(autouse=True)
def clean_environment(tmp_path, monkeypatch):
    """No test may see the developer's own settings, least of all their database."""
    for name in list(os.environ):
        if name.startswith(("UPKEEP_", "DAGSTER_", "PG")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def app(cluster, monkeypatch):
    """An application database with the reference tables, on which everything is live."""
    with Application(cluster, monkeypatch) as application:
        yield application


@pytest.fixture
def shop(app):
    """The same, with a small shop and its data map."""
    return open_shop(app)


@pytest.fixture
def instance(app):
    """Dagster's storage, in a database of its own."""
    return app.dagster


@pytest.fixture
def serve():
    """Starts a web server on loopback; `answer` takes a request and gives a status or a tuple."""
    with ExitStack() as servers:
        yield lambda answer=200, **options: servers.enter_context(WebServer(answer, **options))


@pytest.fixture
def mailbox():
    with ExitStack() as servers:
        yield lambda **options: servers.enter_context(Mailbox(**options))


@pytest.fixture
def upkeep(monkeypatch, capfd):
    """Runs the command in this process."""

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["upkeep", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Printed(ended.value.code, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def program():
    """Finds an outside program. Without it the test is skipped, except in CI."""

    def find(name):
        if not (path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture
def cheap_hashing(monkeypatch):
    """Argon2 with the least work that it allows."""
    hasher = PasswordHasher.from_parameters(profiles.CHEAPEST)
    monkeypatch.setattr("orchestration.accounts.hashing._argon2", lambda: hasher)


@pytest.fixture
def through_pgbouncer(program):
    with ExitStack() as poolers:
        yield lambda app: app.connect_as(
            poolers.enter_context(pooled(program("pgbouncer"), app.url))
        )
