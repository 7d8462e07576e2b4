"""Several containers on one folder, each with its own processes and its own loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from orchestration.local import postgres
from orchestration.local.postgres import EmbeddedPostgres
from orchestration.local.server_lock import ServerLock
from tests.support.helpers import eventually, sql
from tests.support.processes import started
from tests.support.stack import kill_with_children

# It is longer than a socket's path may be.
HOME = Path("a long name " * 10, "it's ü")
JOIN = """
import fcntl, socket, struct, sys
from orchestration.local.databases import application_database, dagster_database_url
from orchestration.settings import load_settings
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))  # switches loopback on
application_database(load_settings())
dagster_database_url(load_settings())
print("joined", flush=True)
sys.stdin.read()
"""
STARTED_AT = "SELECT pg_postmaster_start_time()"


@pytest.fixture
def in_container(program, monkeypatch):
    monkeypatch.setenv("UPKEEP_HOME", str(HOME))
    command = [program("unshare"), "--pid", "--net", "--ipc", "--kill-child", "--mount-proc"]
    if subprocess.run([*command, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("namespaces cannot be made here")
    return [*command, sys.executable]


@pytest.fixture
def server():
    joined = EmbeddedPostgres(HOME.resolve() / "postgres")
    yield joined
    joined.leave()


@pytest.mark.slow
def test_a_second_container_uses_the_server_and_outlives_the_one_that_started_it(
    in_container, server
):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started(*in_container, "-c", JOIN, **pipes) as first:
        assert first.stdout.readline() == b"joined\n"
        server.join()
        url = server.url("dagster")
        started_at = sql(url, STARTED_AT)
        verify = [*in_container, "-m", "orchestration", "audit", "verify"]
        assert subprocess.run(verify).returncode == 0
        server.stop()
        assert sql(url, STARTED_AT) == started_at
        sql(url, "CREATE TABLE kept AS SELECT 1")
        server.restart_when_gone()
    eventually(ServerLock(server.folder).is_held_here)
    server.ensure_database("dagster")
    assert sql(url, "TABLE kept") == [(1,)]
    assert (server.folder / "server.log").read_text().count("starting PostgreSQL") == 2


@pytest.mark.slow
def test_a_server_without_a_user_is_left_alone_and_so_is_one_from_0_2(
    in_container, server, monkeypatch
):
    def join_from_container():
        started_at = sql(server.url("postgres"), STARTED_AT)
        joined = subprocess.run([*in_container, "-c", JOIN], input=b"", capture_output=True)
        assert sql(server.url("postgres"), STARTED_AT) == started_at
        return joined

    server.join()
    server.stop()
    server._membership.close()  # as when its process was killed
    server._membership = None
    server.start()
    assert join_from_container().returncode == 0
    server.stop()

    with monkeypatch.context() as as_in_0_2:
        as_in_0_2.setitem(postgres._OPTIONS, "unix_socket_directories", "''")
        server.start()
    (server.folder / "server.lock").unlink()
    postmaster = int((server.folder / "data/postmaster.pid").read_text().split()[0])
    try:
        assert b"an earlier Upkeep started may be at work" in join_from_container().stderr
    finally:
        kill_with_children(postmaster)
    eventually(lambda: not server.is_running())
    server.join()
    assert sql(server.url("postgres"), "SELECT 1") == [(1,)]
