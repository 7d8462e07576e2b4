"""Behind a real nginx, through a real forward proxy, and with real client certificates."""

import signal
from collections import Counter
from pathlib import Path

import pytest

from tests.support.application import everything_in
from tests.support.helpers import free_port
from tests.support.servers import Certificates, listening, running_nginx

PROBE_NOW = "UPDATE upkeep.failing_paths SET next_probe_at = now()"


def cause_of_pause(app):
    [pause] = app.sql("SELECT cause FROM upkeep.failing_paths WHERE is_confirmed")
    assert app.dead_letters() == []
    return pause.cause


@pytest.fixture
def proxy(program):
    port = free_port()
    Path("proxy.conf").write_text(
        f'Listen 127.0.0.1\nPort {port}\nBasicAuth upkeep CANARY\nLogFile "proxy.log"\n'
    )
    with listening(port, program("tinyproxy"), "-d", "-c", "proxy.conf"):
        yield f"127.0.0.1:{port}"


@pytest.mark.slow
def test_reloads_of_nginx_cost_no_row_its_last_attempt(app, serve, program):
    def answer(_):
        if next(numbers) % 250 == 100:
            nginx.send_signal(signal.SIGHUP)
        return 204

    numbers, receiver, port = iter(range(10_000)), serve(answer), free_port()
    server = f"listen 127.0.0.1:{port}; location / {{ proxy_pass {receiver.url}; }}"
    keys = app.add_dispatches(f"http://127.0.0.1:{port}", 1250, attempts=2)
    with running_nginx(program("nginx"), port, server) as nginx:
        assert app.sweep() == {"delivered": 1250}
    assert Counter(receiver.ids) == Counter(keys)


@pytest.mark.parametrize("secure", [False, True])
def test_through_a_forward_proxy(app, serve, proxy, monkeypatch, secure):
    certificates = Certificates()
    receiver = serve(context=certificates.demanding_server() if secure else None)
    own = {"proxy": {"env": "PROXY"}, **certificates.client}
    monkeypatch.setenv("PROXY", f"http://upkeep:wrong@{proxy}")
    app.configure(dispatch={"receivers": {receiver.url: own}})
    app.add_dispatches(receiver.url, 5, attempts=2)
    app.sweep()
    assert "HTTP 401" in cause_of_pause(app) or "HTTP 407" in cause_of_pause(app)
    assert receiver.requests == []

    monkeypatch.setenv("PROXY", f"http://upkeep:CANARY@{proxy}")
    app.configure()
    app.sql(PROBE_NOW)
    assert app.sweep() == {"delivered": 5}
    assert not any("Proxy-Authorization" in request.headers for request in receiver.requests)
    assert "CANARY" not in everything_in(app.url)


@pytest.mark.slow
def test_a_server_that_demands_a_client_certificate(app, serve):
    certificates = Certificates()
    receiver = serve(context=certificates.demanding_server())
    app.configure(dispatch={"receivers": {receiver.url: {"ca": "ca.pem"}}})
    app.add_dispatches(receiver.url, 25, attempts=2)
    app.sweep()
    assert cause_of_pause(app) in (
        "the TLS handshake failed",
        "the connection was closed before an answer",  # the reset overtook the TLS alert
    )
    app.configure(dispatch={"receivers": {receiver.url: certificates.client}})
    app.sql(PROBE_NOW)
    assert app.sweep() == {"delivered": 25}


@pytest.mark.slow
def test_nginx_answers_400_to_a_missing_client_certificate(app, program):
    certificates, port = Certificates(), free_port()
    url = f"https://127.0.0.1:{port}"
    server = f"""
        listen 127.0.0.1:{port} ssl; ssl_certificate server.pem; ssl_certificate_key server.key;
        ssl_client_certificate ca.pem; ssl_verify_client on; location / {{ return 204; }}"""
    app.configure(dispatch={"receivers": {url: {"ca": "ca.pem"}}})
    app.add_dispatches(url, 40, attempts=2)
    with running_nginx(program("nginx"), port, server):
        app.sweep()
        assert cause_of_pause(app) == "HTTP 400 Bad Request"
        app.configure(dispatch={"receivers": {url: certificates.client}})
        app.sql(PROBE_NOW)
        assert app.sweep() == {"delivered": 40}
