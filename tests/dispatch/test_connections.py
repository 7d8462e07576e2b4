"""Connections are used again, yet no answer counts for the wrong row."""

import threading
import time
from collections import Counter

import pytest

from tests.support.helpers import eventually
from tests.support.servers import KEEP_OPEN, tls

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
REFUSAL = b"HTTP/1.1 422 No\r\n"
ANSWERS = {
    b"HTTP/1.1 204 \r\n\r\n": 204,
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\n" + OK: 200,
    REFUSAL + b"Content-Length: %d\r\n\r\n%s" % (len(OK), OK): 422,
    REFUSAL + b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\nX: y\r\n\r\n": 422,
}


@pytest.fixture
def one_at_a_time(app):
    app.configure(dispatch={"concurrency": 1})

    def sweep(receiver, rows):
        app.add_dispatches(receiver.url, rows)
        app.sweep()
        assert len(receiver.ids) == len(set(receiver.ids)) == rows
        statuses = dict(app.sql("SELECT dispatch_id, http_status FROM upkeep.dispatch_attempts"))
        return [statuses[key] for key in receiver.ids]

    return sweep


@pytest.fixture(params=["http", "https"])
def serve(request, serve, monkeypatch):
    context = tls(trust_with=monkeypatch) if request.param == "https" else None
    return lambda answer=200: serve(answer, context=context)


def connections_to(receiver):
    return len({request.socket for request in receiver.requests})


def test_each_kind_of_answer_counts_for_its_own_row(serve, one_at_a_time):
    def answer(request):
        request.socket.sendall(next(answers))
        return KEEP_OPEN

    answers = iter(ANSWERS)
    assert one_at_a_time(serve(answer), len(ANSWERS)) == list(ANSWERS.values())


def test_a_connection_is_used_again(serve, one_at_a_time):
    receiver = serve((200, b"thanks"))
    assert one_at_a_time(receiver, 20) == [200] * 20
    assert connections_to(receiver) < 10


def test_a_connection_is_not_used_again_against_the_receivers_wish(serve, one_at_a_time):
    def says_close_but_lingers(request):
        request.socket.sendall(OK.replace(b"OK", b"OK\r\nConnection: close"))
        request.socket.recv(1)

    receiver = serve(says_close_but_lingers)
    assert one_at_a_time(receiver, 3) == [200] * 3


def test_a_request_that_meets_a_closing_connection_is_repeated_at_no_cost_and_on_record(app, serve):
    def closes_each_used_connection(request):
        is_used = request.socket in used
        used.add(request.socket)
        return None if is_used else 200

    receiver, used = serve(closes_each_used_connection), set()
    keys = app.add_dispatches(receiver.url, 60, attempts=2)
    assert app.sweep() == {"delivered": 60}
    assert Counter(receiver.ids) == Counter(keys) + Counter(app.audited("repeated"))
    assert app.count("upkeep.dispatch_attempts") == len(receiver.ids) > 60


def test_a_request_is_repeated_only_once(app, serve):
    receiver = serve(None)
    key = app.add_dispatch(receiver.url)
    assert app.sweep() == {"failed": 1}
    assert receiver.ids == [key, key]


@pytest.mark.parametrize("surplus", [OK, OK[:9]], ids=["whole", "part"])
def test_a_second_answer_is_not_taken_for_the_next_row(app, serve, surplus):
    def answers_twice(request):
        request.socket.sendall(REFUSAL + b"Content-Length: 0\r\n\r\n" + surplus)
        request.socket.recv(1)

    app.configure(dispatch={"concurrency": 1})
    app.add_dispatches(serve(answers_twice).url, 3)
    assert app.sweep() == {"failed": 3}
    assert app.column("SELECT http_status FROM dispatch_errors") == [422] * 3


@pytest.mark.slow
def test_an_answer_after_the_timeout_is_not_taken_for_the_next_row(app, serve, one_at_a_time):
    def first_one_late(request):
        if request is not receiver.requests[0]:
            return 500
        eventually(lambda: len(receiver.requests) > 1)
        return 200

    app.configure(dispatch={"timeout": "1s"})
    receiver = serve(first_one_late)
    assert one_at_a_time(receiver, 2) == [None, 500]


@pytest.mark.slow
@pytest.mark.parametrize("serve", ["http"], indirect=True)
def test_an_idle_connection_is_not_trusted(app, serve, one_at_a_time):
    app.configure(dispatch={"rate": 0.7})
    receiver = serve()
    assert one_at_a_time(receiver, 2) == [200, 200]
    assert connections_to(receiver) == 2


@pytest.mark.parametrize("serve", ["http"], indirect=True)
def test_the_next_address_is_tried(app, serve, names):
    receiver = serve()
    names["two.invalid"] = lambda: ["127.0.0.2", "127.0.0.1"]
    app.add_dispatch(f"http://two.invalid:{receiver.server_port}")
    assert app.sweep() == {"delivered": 1}
    assert receiver.requests[0].headers["Host"] == f"two.invalid:{receiver.server_port}"


@pytest.mark.parametrize("serve", ["http"], indirect=True)
def test_name_servers_that_hang_hold_up_nobody_else(app, serve, names):
    healthy, over = serve(), threading.Event()
    app.configure(dispatch={"connect_timeout": "500ms", "pausing": {"enabled": False}})
    for number in range(8):
        names[f"hangs{number}.invalid"] = lambda: over.wait(60) and []
        app.add_dispatches(f"http://hangs{number}.invalid", 3)
    names["healthy.invalid"] = lambda: time.sleep(0.1) or ["127.0.0.1"]
    app.add_dispatches(f"http://healthy.invalid:{healthy.server_port}", 3)
    try:
        assert app.sweep() == {"delivered": 3, "failed": 24}
    finally:
        over.set()
    errors = app.column("SELECT DISTINCT error FROM upkeep.dispatch_attempts ORDER BY 1")
    assert errors == ["no connection within the connect timeout", None]
