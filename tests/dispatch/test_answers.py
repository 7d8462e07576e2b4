"""Whatever a receiver does, its row gets the right result and the row beside it is delivered."""

import socket
import struct
from datetime import timedelta
from email.utils import format_datetime

import pytest

from tests.support.application import ahead
from tests.support.servers import endless, raw, tls, trickle

UPGRADE = b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"


def reset(request):
    request.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    request.socket.close()


@pytest.fixture
def sweep_one(app, serve):
    def sweep(url):
        neighbour, key = app.add_dispatch(serve().url), app.add_dispatch(url)
        app.configure(dispatch={"timeout": "1500ms"})
        app.sweep()
        assert app.row("dispatch_errors", neighbour).resolved_at
        return app.row("dispatch_errors", key)

    return sweep


@pytest.mark.parametrize(
    "answer",
    [
        204,
        (200, b"\0\xff\xfe"),
        (200, b"not gzip", {"Content-Encoding": "gzip"}),
        (201, b"x" * 5_000_000),
        endless,
        trickle(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"),
        raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nx"),
        trickle(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"),
        raw(b"HTTP/1.0 200\nX-Sloppy: \x01\n\nuntil the end"),
    ],
    ids=["empty", "binary", "not gzip", "5 MB", "endless", "slow", "cut", "bad chunk", "sloppy"],
)
def test_2xx_resolves_whatever_the_body(app, serve, sweep_one, answer):
    row = sweep_one(serve(answer).url)
    assert row.attempt_count == 2
    assert row.resolved_by == "MX_04_Dispatch_Doctor"
    assert row.resolved_at == row.last_attempt_at


@pytest.mark.parametrize(
    ("answer", "status", "error"),
    [
        (404, 404, "HTTP 404 Not Found"),
        ((500, b"\0\xff hans@example.org"), 500, "HTTP 500 Internal Server Error"),
        ((599, b"x" * 5_000_000), 599, "HTTP 599"),
        (trickle(b"HTTP/1.1 200 OK\r\nX-Slow: "), None, "no answer within the timeout"),
        (reset, None, "the connection was closed before an answer"),
        (raw(b"HTTP/1.1 100 Go on\r\n\r\n"), None, "the connection was closed before an answer"),
        (raw(UPGRADE), 101, "HTTP 101 Switching Protocols"),
    ],
    ids=["404", "binary", "5 MB", "slow headers", "reset", "100", "101"],
)
def test_a_lone_failure_costs_an_attempt(app, serve, sweep_one, answer, status, error):
    row = sweep_one(serve(answer).url)
    assert row.attempt_count == 2
    assert row.http_status == status
    assert row.error_message == error
    assert row.next_retry_at - row.last_attempt_at == timedelta(minutes=10)
    assert row.resolved_at is None
    assert app.dead_letters() == []


def test_a_redirect_is_a_failure_and_is_not_followed(serve, sweep_one):
    page = serve(200)
    row = sweep_one(serve((302, b"", {"Location": page.url})).url)
    assert row.http_status == 302
    assert row.resolved_at is None
    assert page.requests == []


def test_410_is_a_dead_letter_at_once_and_is_not_sent_again(app, serve, sweep_one):
    receiver = serve(410)
    sweep_one(receiver.url)
    app.sql("UPDATE dispatch_errors SET next_retry_at = now()")
    assert app.sweep() == {}
    [entry] = app.dead_letters()
    assert entry.cause == "gone"
    assert entry.attempts == 2
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(
    ("header", "minutes"),
    [("120", 10), ("3600", 60), ("a date", 120), ("-5", 10), ("nan", 10), ("99999999999999", 1440)],
)
def test_retry_after_only_lengthens_the_wait(serve, sweep_one, header, minutes):
    header = format_datetime(ahead(hours=2), usegmt=True) if header == "a date" else header
    row = sweep_one(serve((500, b"", {"Retry-After": header})).url)
    assert round((row.next_retry_at - row.last_attempt_at) / timedelta(minutes=1)) == minutes


@pytest.fixture
def cause_for(app, sweep_one):
    def cause(url):
        row = sweep_one(url)
        assert row.attempt_count == 1
        with app.open() as upkeep:
            return upkeep.dispatches.get(str(row.id)).last_cause

    return cause


@pytest.mark.parametrize("answer", [raw(b"hello\r\n\r\n"), (200, b"", {"X-Long": "x" * 70_000})])
def test_an_answer_that_cannot_be_read(serve, cause_for, answer):
    assert cause_for(serve(answer).url) == "the answer was not valid HTTP"


def test_a_failed_name_look_up(cause_for, names):
    def no_such_name():
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    names["nowhere.invalid"] = no_such_name
    assert cause_for("http://nowhere.invalid/hook") == "the host name could not be looked up"


def test_a_certificate_must_be_for_the_host(serve, sweep_one, cause_for, monkeypatch, names):
    trusted = serve(context=tls(trust_with=monkeypatch))
    assert sweep_one(trusted.url).resolved_at
    names["other.invalid"] = lambda: ["127.0.0.1"]
    under_another_name = trusted.url.replace("127.0.0.1", "other.invalid")
    assert cause_for(under_another_name) == "the TLS certificate was not accepted"
