"""Whatever a receiver does, its row gets the right result and the row beside it is delivered."""

import socket
import struct
from datetime import timedelta
from email.utils import format_datetime

import pytest

from tests.support.application import ahead
from tests.support.helpers import free_port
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
    assert (row.attempt_count, row.resolved_by) == (2, "MX_04_Dispatch_Doctor")
    assert row.resolved_at == row.last_attempt_at


@pytest.mark.parametrize(
    ("answer", "status", "error"),
    [
        (404, 404, "HTTP 404 Not Found"),
        ((500, b"\0\xff hans@example.org"), 500, "HTTP 500 Internal Server Error"),
        ((599, b"x" * 5_000_000), 599, "HTTP 599"),
        (trickle(b"HTTP/1.1 200 OK\r\nX-Slow: "), None, "no answer within the timeout"),
        (reset, None, "the connection was closed before an answer"),
        (raw(b"hello\r\n\r\n"), None, "the answer was not valid HTTP"),
        (raw(b"HTTP/1.1 100 Go on\r\n\r\n"), None, "the connection was closed before an answer"),
        (raw(UPGRADE), 101, "HTTP 101 Switching Protocols"),
        ((200, b"", {"X-Long": "x" * 70_000}), None, "the answer was not valid HTTP"),
    ],
    ids=["404", "binary", "5 MB", "slow headers", "reset", "not HTTP", "100", "101", "long"],
)
def test_anything_else_costs_an_attempt(app, serve, sweep_one, answer, status, error):
    row = sweep_one(serve(answer).url)
    assert (row.attempt_count, row.http_status, row.error_message) == (2, status, error)
    assert row.next_retry_at - row.last_attempt_at == timedelta(minutes=10)
    assert (row.resolved_at, app.dead_letters()) == (None, [])


def test_a_redirect_is_a_failure_and_is_not_followed(serve, sweep_one):
    page = serve(200)
    row = sweep_one(serve((302, b"", {"Location": page.url})).url)
    assert (row.http_status, row.resolved_at, page.requests) == (302, None, [])


def test_410_is_a_dead_letter_at_once_and_is_not_sent_again(app, serve, sweep_one):
    receiver = serve(410)
    sweep_one(receiver.url)
    app.sql("UPDATE dispatch_errors SET next_retry_at = now()")
    assert app.sweep() == {}
    assert [(entry.cause, entry.attempts) for entry in app.dead_letters()] == [("gone", 2)]
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(
    ("header", "minutes"),
    [("120", 10), ("3600", 60), ("a date", 120), ("-5", 10), ("nan", 10), ("99999999999999", 1440)],
)
def test_retry_after_only_lengthens_the_wait(serve, sweep_one, header, minutes):
    header = format_datetime(ahead(hours=2), usegmt=True) if header == "a date" else header
    row = sweep_one(serve((429, b"", {"Retry-After": header})).url)
    assert round((row.next_retry_at - row.last_attempt_at) / timedelta(minutes=1)) == minutes


def test_a_failed_name_look_up(sweep_one, names):
    def no_such_name():
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    names["nowhere.invalid"] = no_such_name
    row = sweep_one("http://nowhere.invalid/hook")
    assert (row.attempt_count, row.error_message) == (2, "the host name could not be looked up")


def test_a_closed_port(sweep_one):
    assert "refused" in sweep_one(f"http://127.0.0.1:{free_port()}/").error_message


def test_certificates_are_verified(serve, sweep_one, monkeypatch, names):
    untrusted, trusted = serve(context=tls()), serve(context=tls(trust_with=monkeypatch))
    assert sweep_one(untrusted.url).error_message == "the TLS certificate was not accepted"
    assert sweep_one(trusted.url).resolved_at
    names["other.invalid"] = lambda: ["127.0.0.1"]
    under_another_name = sweep_one(trusted.url.replace("127.0.0.1", "other.invalid"))
    assert under_another_name.error_message == "the TLS certificate was not accepted"
    without_tls = sweep_one(serve().url.replace("http:", "https:"))
    assert (without_tls.http_status, without_tls.resolved_at) == (None, None)
