import json
import re
import resource
import socket
from contextlib import ExitStack

import pytest

from orchestration.api import events, gate
from orchestration.audit.events import Event, publish
from tests.support.helpers import eventually
from tests.support.servers import TOKEN


def emit(tx, name):
    publish(tx, [Event("Happened", {"name": name})])


def catch_up(api, last):
    text = api.get("/events?follow=false", headers={"Last-Event-ID": last}).text
    names = [json.loads(data)["name"] for data in re.findall(r"^data: (.*)$", text, re.MULTILINE)]
    return names, re.findall(r"^id: (\d+)$", text, re.MULTILINE)[-1]


def subscribe(api):
    """A bare socket, which reads only when it is told to."""
    client = socket.create_connection((api.base_url.host, api.base_url.port), timeout=30)
    client.sendall(
        f"GET /events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()
    )
    return client


def read_until(client, text):
    received = b""
    while text not in received:
        piece = client.recv(4096)
        assert piece, received
        received += piece


@pytest.mark.slow
def test_500_streams_share_one_connection_to_the_database(app, api):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))  # both ends are here
    with ExitStack() as stack:
        clients = [stack.enter_context(subscribe(api)) for _ in range(500)]
        for client in clients:
            read_until(client, b"id: 0")
        assert api.get("/events").status_code == 503
        connections = (
            "pg_stat_activity WHERE datname = current_database() AND application_name = 'upkeep'"
        )
        assert app.count(connections) == 1
        with app.database() as database, database.transaction() as tx:
            emit(tx, "for all")
        for client in clients:
            read_until(client, b"for all")


@pytest.mark.slow
def test_a_client_that_stops_reading_is_dropped(app, api, monkeypatch, caplog):
    monkeypatch.setattr(events, "MOST_STREAMS", 1)
    monkeypatch.setattr(gate, "SECONDS_TO_READ", 0.2)
    with subscribe(api) as stalled:
        read_until(stalled, b"id: 0")
        assert api.get("/events?follow=false").status_code == 503
        with app.database() as database, database.transaction() as tx:
            publish(tx, [Event("Happened", {"name": "x" * 100_000})] * 150)
        eventually(lambda: api.get("/events?follow=false").is_success)
    eventually(lambda: "was dropped" in caplog.text, 5)


def test_a_client_that_reconnects_misses_nothing_though_commits_are_out_of_order(app, api):
    with app.database() as slow, slow.transaction() as open_tx, app.database() as quick:
        emit(open_tx, "began first")
        with quick.transaction() as tx:
            emit(tx, "committed\n\nfirst")
        names, last = catch_up(api, "0")
    assert names == ["committed\n\nfirst"]
    names, last = catch_up(api, last)
    assert names == ["began first"]
    assert last == "2"


@pytest.mark.slow
def test_a_new_client_gets_what_happens_from_now_on_and_listeners_a_notification(app, api):
    with app.database() as database, app.connect(autocommit=True) as listener:
        with database.transaction() as tx:
            emit(tx, "before")
        listener.execute("LISTEN upkeep_events")
        with api.stream("GET", "/events") as stream:
            with database.transaction() as tx:
                emit(tx, "after")
            lines = stream.iter_lines()
            assert [next(lines), next(lines)] == ["id: 1", ""]
            event = {next(lines) for _ in range(3)}
            assert event == {"id: 2", "event: Happened", 'data: {"name": "after"}'}
        assert len(list(listener.notifies(timeout=10, stop_after=1))) == 1


def test_a_gap_is_never_passed_over_in_silence(app, api):
    with app.database() as database, database.transaction() as tx:
        for name in "abc":
            emit(tx, name)
    catch_up(api, "0")
    app.sql("DELETE FROM upkeep.events WHERE number < 3")
    lasts = ("1", "2", "3", "4", "x", "9" * 30)
    statuses = [
        api.get("/events?follow=false", headers={"Last-Event-ID": last}).status_code
        for last in lasts
    ]
    assert statuses == [410, 200, 200, 410, 422, 422]
