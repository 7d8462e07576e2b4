"""Signatures in an application's own form, held against those services' own verifiers."""

import pytest
import stripe
from gidgethub.sansio import validate_event
from shopify_app import ShopifyApp
from standardwebhooks import Webhook

from orchestration.common.errors import UpkeepError

SECRET = "whsec_sécret as typed"
PAYLOAD = '{"name": "Zoë {timestamp} {body}"}'


def github(request):
    validate_event(request.body, signature=request.headers["X-Hub-Signature-256"], secret=SECRET)
    return True


def stripes(request):
    header = request.headers["Stripe-Signature"]
    return stripe.WebhookSignature.verify_header(request.body.decode(), header, SECRET, 60)


def shopify(request):
    given = {
        "method": "POST",
        "headers": dict(request.headers),
        "url": "/",
        "body": request.body.decode(),
    }
    return ShopifyApp("id", SECRET).verify_webhook_req(given).ok


FORMS = {
    github: {"header": "X-Hub-Signature-256", "prefix": "sha256="},
    stripes: {
        "header": "Stripe-Signature",
        "signs": "{timestamp}.{body}",
        "prefix": "t={timestamp},v1=",
    },
    shopify: {"header": "X-Shopify-Hmac-Sha256", "encoding": "base64"},
}


def with_secrets_in_rows(app):
    app.sql("ALTER TABLE dispatch_errors ADD secret text")
    app.configure(tables={"dispatch_errors": {"columns": {"signing_secret": "secret"}}})


@pytest.mark.parametrize("verify", FORMS)
@pytest.mark.parametrize("in_row", [True, False])
def test_a_services_own_verifier_accepts_it(app, serve, verify, in_row):
    receiver = serve()
    with_secrets_in_rows(app)
    app.configure(dispatch={"signature": FORMS[verify] | {"secret": "other" if in_row else SECRET}})
    event = app.add("events", payload=PAYLOAD)
    app.add_dispatch(receiver.url, event_id=event, secret=SECRET if in_row else None)
    app.sweep()
    assert verify(*receiver.requests)


def test_each_row_has_its_own_standard_secret_and_an_unfit_one_is_never_used(app, serve):
    receiver, secrets = serve(), ["whsec_" + letter * 32 for letter in "AB"]
    with_secrets_in_rows(app)
    keys = {app.add_dispatch(receiver.url, secret=each): each for each in [*secrets, SECRET]}
    assert app.sweep() == {"delivered": 2, "dead_lettered": 1}
    for request in receiver.requests:
        assert Webhook(keys[request.id]).verify(request.body, dict(request.headers))
    assert [(each.cause, SECRET in str(each)) for each in app.dead_letters()] == [
        ("unusable_secret", False)
    ]


def test_a_targets_secret_signs_only_for_its_own_receivers(app, serve):
    own, other = serve(), serve()
    form = FORMS[github] | {"secret": SECRET, "timestamp_header": "X-At"}
    app.configure(dispatch={"targets": {"billing": {"receivers": [own.url], "signature": form}}})
    for receiver in (own, other):
        app.add_dispatch(receiver.url)
    app.sweep()
    assert github(*own.requests)
    assert own.requests[0].headers["X-At"].isdigit()
    assert "X-Hub-Signature-256" not in other.requests[0].headers


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({}, "has no secret"),
        ({"signs": "body"}, "needs {body} once"),
        ({"header": "Host"}, "sets the header"),
    ],
)
def test_a_form_that_cannot_work_is_refused(app, form, message):
    def sweep():
        app.configure(dispatch={"signature": {"header": "X-Signature"} | form})
        app.sweep()

    with pytest.raises(UpkeepError, match=message):
        sweep()
