import base64
import socket

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from orchestration.delivery.webhooks import addresses, resolver
from orchestration.delivery.webhooks.addresses import is_link_local

PAYLOADS = ["{}", "[]", '"text"', "null", "8202522731445525542", "0.1000000000000000055511", '"🎉"']


def secret(letter):
    return "whsec_" + base64.b64encode(letter * 32).decode()


def with_event(app, url, payload, **columns):
    return app.add_dispatch(url, event_id=app.add("events", payload=payload), **columns)


def test_payloads_arrive_exactly_as_postgresql_prints_them(app, serve):
    receiver = serve()
    payloads = [*PAYLOADS, f'"{"large" * 20_000}"']
    sent = {with_event(app, receiver.url, payload): payload.encode() for payload in payloads}
    app.sweep()
    assert {request.id: request.body for request in receiver.requests} == sent
    assert receiver.requests[0].headers["Content-Type"] == "application/json"


@pytest.mark.parametrize("lack", ["event", "payload", "table"])
def test_without_a_payload_the_row_describes_itself(app, serve, lack):
    receiver = serve()
    key = with_event(app, receiver.url, None)
    app.sql(
        {"event": "DELETE FROM events", "payload": "SELECT", "table": "DROP TABLE events"}[lack]
    )
    app.sweep()
    assert [request.json for request in receiver.requests] == [
        {"event_type": "paid", "dispatch_error_id": key, "is_retry": True, "retry_attempt": 2}
    ]


def test_one_target_can_have_an_envelope(app, serve):
    receiver = serve()
    app.configure(dispatch={"targets": {"wrapped": {"body": "envelope"}}})
    bare = with_event(app, receiver.url, PAYLOADS[5])
    wrapped = with_event(app, receiver.url, PAYLOADS[5], target_workflow="wrapped")
    app.sweep()
    event = app.row("dispatch_errors", wrapped).event_id
    head = f'"event_id": "{event}", "event_type": "paid", "project_id": null'
    assert {request.id: request.body.decode() for request in receiver.requests} == {
        bare: PAYLOADS[5],
        wrapped: f'{{{head}, "payload": {PAYLOADS[5]}}}',
    }


def test_a_payload_over_the_limit_is_a_dead_letter(app, serve):
    app.configure(dispatch={"max_body_bytes": 10})
    with_event(app, serve().url, '"eleven or more"')
    assert app.sweep() == {"dead_lettered": 1}
    assert app.dead_letters()[0].cause == "too_large"


def test_each_attempt_has_the_same_id_and_verifies_under_every_secret(app, serve):
    receiver = serve(500)
    app.configure(signing_secrets=f"{secret(b'a')},{secret(b'b')}")
    key = with_event(app, receiver.url, '{"emoji": "🎉"}')
    for _ in range(2):
        app.sweep()
        app.sql("UPDATE dispatch_errors SET next_retry_at = now()")
    assert receiver.ids == [key, key]
    for request in receiver.requests:
        for letter in (b"a", b"b"):
            assert Webhook(secret(letter)).verify(request.body, dict(request.headers)) == {
                "emoji": "🎉"
            }
        with pytest.raises(WebhookVerificationError):
            Webhook(secret(b"c")).verify(request.body, dict(request.headers))


def test_a_url_keeps_its_escapes_and_its_login(app, serve):
    receiver = serve()
    app.add_dispatch(receiver.url.replace("//", "//user:p%40ss@") + "/a%2Fb?sig=x%2By%3D&p=%2F")
    app.sweep()
    [request] = receiver.requests
    assert request.path == "/a%2Fb?sig=x%2By%3D&p=%2F"
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"user:p@ss").decode()


def test_no_url_and_no_key_can_add_a_header(app, serve):
    receiver = serve()
    app.sql("ALTER TABLE dispatch_errors ALTER id TYPE text")
    app.configure(signing_secrets=secret(b"a"))
    app.add_dispatch(f"{receiver.url}/a b\x7f?c\r\nX-Added: 1#d", id="é.%\r\nX-Added: 1")
    assert app.sweep() == {"delivered": 1}
    [request] = receiver.requests
    assert request.path == "/a%20b%7F?cX-Added:+1"
    assert request.id == "%C3%A9%2E%25%0D%0AX-Added:%201"
    assert "X-Added" not in request.headers
    assert request.headers["Host"] == receiver.url.removeprefix("http://")
    assert Webhook(secret(b"a")).verify(request.body, dict(request.headers))["is_retry"]


@pytest.mark.parametrize(
    "host", ["169.254.1.1", "fe80::1", "::ffff:169.254.1.1", "2851995905", "0xa9fe0101"]
)
def test_link_local_addresses_are_known_in_every_spelling(host):
    found = socket.getaddrinfo(host, 80, flags=socket.AI_NUMERICHOST)
    assert {is_link_local(address) for *_, (address, *_) in found} == {True}


@pytest.mark.parametrize("host", ["127.0.0.1", "name.invalid"])
def test_a_link_local_address_is_not_dialled(app, serve, monkeypatch, names, host):
    """Loopback stands in for it, so that a broken guard reaches only this test's server."""
    for module in (addresses, resolver):
        monkeypatch.setattr(module, "is_link_local", lambda address: address == "127.0.0.1")
    names["name.invalid"] = lambda: ["127.0.0.1"]
    receiver = serve()
    app.add_dispatch(f"http://{host}:{receiver.server_port}")
    addresses.objection_to.cache_clear()  # another test's receiver may have this port
    app.sweep()
    addresses.objection_to.cache_clear()
    [entry] = app.dead_letters()
    assert entry.cause == "unusable_url"
    assert entry.error == "the address is link-local"
    assert receiver.requests == []


def test_only_allowed_hosts_are_called(app, serve):
    receiver = serve()
    app.configure(dispatch={"allowed_hosts": ["127.0.0.*"]})
    allowed = app.add_dispatch(receiver.url)
    app.add_dispatch(receiver.url.replace("127.0.0.1", "localhost"))
    assert app.sweep() == {"delivered": 1, "dead_lettered": 1}
    assert receiver.ids == [allowed]
