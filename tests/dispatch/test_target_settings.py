import base64
from pathlib import Path

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from orchestration.common.errors import UsageError
from orchestration.settings import load_settings
from tests.support.application import everything_in
from tests.support.servers import Certificates

OWN, USUAL = ("whsec_" + base64.b64encode(letter * 32).decode() for letter in (b"a", b"b"))
CREDENTIALS = {"headers": {"authorization": {"env": "TOKEN"}}, "signing_secrets": {"env": "OWN"}}


@pytest.fixture(autouse=True)
def variables(monkeypatch, clean_environment):
    monkeypatch.setenv("TOKEN", "Bearer CANARY")
    monkeypatch.setenv("OWN", OWN)


def is_signed_with(secret, request):
    try:
        return bool(Webhook(secret).verify(request.body, dict(request.headers)))
    except WebhookVerificationError:
        return False


def test_a_targets_url_overrides_its_rows_and_no_secret_is_stored(app, serve):
    old, new = serve(), serve(422)
    billing = {"url": f"{new.url}/CANARY", **CREDENTIALS}
    app.configure(dispatch={"targets": {"billing": billing}})
    keys = [app.add_dispatch(url, attempt_count=2) for url in (old.url, None)]
    app.sweep()
    assert old.requests == []
    assert sorted(new.ids) == sorted(keys)
    for request in new.requests:
        assert request.path == "/CANARY"
        assert request.headers["Authorization"] == "Bearer CANARY"
        assert is_signed_with(OWN, request)
    stored = everything_in(app.url)
    assert "CANARY" not in stored
    assert OWN not in stored


def test_credentials_go_only_to_the_receivers_that_the_settings_name(app, serve):
    named, other = serve(), serve()
    billing = {"receivers": [named.url], **CREDENTIALS}
    app.configure(signing_secrets=USUAL, dispatch={"targets": {"billing": billing}})
    app.add_dispatch(named.url.replace("//", "//user:password@"))
    app.add_dispatch(other.url)
    app.add_dispatch(other.url.replace("//", f"//{named.url.removeprefix('http://')}@"))
    assert app.sweep() == {"delivered": 3}
    assert named.requests[0].headers.get_all("Authorization") == ["Bearer CANARY"]
    assert len(other.requests) == 2
    for request in other.requests:
        assert "CANARY" not in str(request.headers)
        assert is_signed_with(USUAL, request)
        assert not is_signed_with(OWN, request)


def test_the_start_of_a_failing_answer_is_kept_only_where_asked(app, serve, upkeep):
    receiver = serve((422, b"no \0\xff\x1b" + b"x" * 9000))
    app.configure(dispatch={"targets": {"kept": {"keep_answer": True}}})
    kept = app.add_dispatch(receiver.url, target_workflow="kept")
    app.add_dispatch(receiver.url)
    app.add_dispatch(serve((200, b"thanks")).url, target_workflow="kept")
    app.sweep()
    [answer] = app.column("SELECT answer FROM upkeep.dispatch_attempts WHERE answer IS NOT NULL")
    assert answer == "no \ufffd\ufffd\x1b" + "x" * 1994
    assert "Last answer kept: no \ufffd\ufffd xx" in upkeep("dispatch", "show", kept).out
    assert everything_in(app.url).count("x" * 1994) == 1


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('targets.a.headers.X-Key = "CANARY"', "say who may get its headers"),
        ('targets.a.headers."X Key" = "CANARY"', "a header's name may have only"),
        ('targets.a.headers.Host = "CANARY"', "sets the header Host itself"),
        ('targets.a.headers.X-Key = "CANARY\\r\\nX: y"', "one line of printable ASCII"),
        ('targets.a.headers = { A = "CANARY", a = "" }', "differ only in case"),
        ('targets.a.url = { env = "UNSET" }', "the variable UNSET is not set"),
        ('targets.a.url = { env = "https://CANARY" }', "names a variable that is not set"),
        ('targets.a.url = { variable = "CANARY" }', 'write a secret as { env = "NAME" }'),
        ('targets.a.url = "ftp://CANARY"', "must be a URL"),
        ('targets.a.receivers = ["example.com"]', "name each receiver like"),
        ('receivers."https://a".proxy = "socks5://u:CANARY@b"', "must be a URL"),
        ('receivers."https://a".ca = "client.key"', "ca must be a readable PEM file"),
        ('receivers."https://a".client_key = "client.key"', "needs client_certificate"),
        (
            'receivers."http://a" = {client_certificate = "client.pem", client_key = "server.key"}',
            "belong together",
        ),
    ],
)
def test_a_mistake_is_named_without_its_value(text, complaint):
    Certificates()
    Path("upkeep.toml").write_text(f"[dispatch]\n{text}")
    with pytest.raises(UsageError) as refusal:
        load_settings()
    assert complaint in str(refusal.value)
    assert "CANARY" not in str(refusal.value)


@pytest.mark.slow
def test_doctor_warns_of_unsigned_webhooks_and_short_secrets(app, upkeep):
    assert "Webhooks go out unsigned" in upkeep("doctor").out
    app.configure(signing_secrets="whsec_" + base64.b64encode(b"a" * 16).decode())
    printed = upkeep("doctor").out
    assert "unsigned" not in printed
    assert "is not 24 to 64 bytes long" in printed
    app.configure(signing_secrets=USUAL)
    assert "24 to 64" not in upkeep("doctor").out
