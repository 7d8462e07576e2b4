"""Other systems, and people, who must erase what they have too."""

import httpx
import pytest
from standardwebhooks import Webhook

from orchestration.common.errors import UsageError
from tests.support.application import everything_in
from tests.support.archives import back_up, declare, restore_backup, retry
from tests.support.requests import A, B, erase, set_up, values
from tests.support.servers import running_api

SECRET = "whsec_" + "A" * 44


@pytest.fixture
def billing(app, serve):
    set_up(
        app,
        """ALTER TABLE users ADD billing_id text, ADD at date DEFAULT '2020-01-01';
           UPDATE users SET billing_id = 'cus_000' || id""",
        'personal = { billing_id = "null" }',
    )
    server = serve()
    recipient = {
        "url": server.url,
        "send": ["users.billing_id", "users.email"],
        "headers": {"X-Key": "k"},
    }
    app.configure(signing_secrets=SECRET, recipients={"billing": recipient})
    return server


def states(request):
    return request.state, [(each.state, each.by) for each in request.receipt.recipients]


@pytest.mark.parametrize("is_archived", [False, True])
def test_a_recipient_gets_the_old_values_signed_and_upkeep_forgets_them(app, billing, is_archived):
    declare(app, "tidy", table="users", counts_from="at", filter=str(is_archived))
    app.run("tidy")
    erase(app, preview=True)
    assert (billing.requests, app.count("upkeep.confirmations")) == ([], 0)

    request = erase(app)
    assert states(request) == ("done", [("confirmed", "billing")])
    [sent] = billing.requests
    data = Webhook(SECRET).verify(sent.body, dict(sent.headers))["data"]
    assert (data["reference"], sent.headers["X-Key"]) == (request.reference, "k")
    assert data["values"] == {"users.billing_id": ["cus_0001"], "users.email": [A]}
    assert ("cus_0001" in everything_in(app.url), A in everything_in(app.url)) == (False, False)
    assert app.count("upkeep.audit_records WHERE action = 'recipient_confirmed'") == 1


def test_an_erasure_publishes_an_event_without_personal_data(app, billing):
    reference = erase(app).reference
    [event] = app.events("PersonErased")
    assert event | {"erasedAt": 0} == {"reference": reference, "rows": {"users": 1}, "erasedAt": 0}


def test_a_webhook_outlasts_an_outage_and_a_second_erasure(app, billing):
    billing.answer = 503
    assert [states(erase(app)) for _ in range(2)] == [("unconfirmed", [("waiting", None)])] * 2
    with app.open() as core:
        core.requests.add("erasure", A)
    assert states(erase(app)) == ("copies_remain", [("not needed", None)])
    billing.answer = 200
    app.sql("UPDATE upkeep.outbox SET next_attempt_at = now(); DELETE FROM upkeep.failing_paths")
    with app.open() as core:
        core.jobs.outbox.deliver()
        core.requests.retry()
    assert values(app, "state", "upkeep.requests") == ["done", "done"]
    assert (len({*billing.ids}), A.encode() in billing.requests[-1].body) == (1, True)


@pytest.mark.slow
def test_a_recipient_that_answers_202_confirms_with_its_own_token(app, billing):
    billing.answer = 202
    assert states(erase(app)) == ("unconfirmed", [("promised", None)])
    assert (retry(app).state, len(billing.requests)) == ("unconfirmed", 1)
    token = billing.requests[0].json["data"]["confirmation"]["token"]
    with running_api(app) as url:

        def post(path, token):
            return httpx.post(url + path, headers={"Authorization": f"Bearer {token}"}).status_code

        assert [post("/erasures", token), post("/confirmations", token + "0")] == [401, 404]
        assert [post("/confirmations", token) for _ in range(2)] == [200, 200]
    assert (values(app, "state", "upkeep.requests"), A in everything_in(app.url)) == (
        ["done"],
        False,
    )


def test_a_task_and_a_dead_letter_are_ticked_off_by_name(app, billing, upkeep):
    billing.answer = 422
    app.configure(recipients={"news": {"manual": "Delete the contact."}})
    request = erase(app)
    assert states(request) == ("unconfirmed", [("undelivered", None), ("task", None)])
    assert "not yet confirmed" in upkeep("request", "letter", request.reference).out
    assert "billing, news" in upkeep("request", "confirm", request.reference, "nws").err
    for name in ("news", "billing"):
        printed = upkeep("request", "confirm", request.reference, name, "--by", "officer")
    assert (printed.out.count("confirmed by officer"), "It is complete" in printed.out) == (2, True)
    assert ([each.is_open for each in app.dead_letters()], A in everything_in(app.url)) == (
        [False],
        False,
    )


@pytest.mark.slow
def test_nobody_is_asked_while_the_person_is_held_or_the_erasure_is_refused(app, billing, upkeep):
    app.configure(recipients={"news": {"manual": "Delete the contact."}})
    hold = upkeep("hold", "add", "users", 1, "--reason", "case", "--json").json["id"]
    app.trigger("users", "IF OLD.id = 2 THEN RAISE 'no'; END IF")
    assert [states(erase(app, each)) for each in (A, B)] == [("held", []), ("refused", [])]
    upkeep("hold", "release", hold, "--preview")
    assert billing.requests == []
    upkeep("hold", "release", hold)
    assert [each.json["data"]["values"]["users.email"] for each in billing.requests] == [[A]]


@pytest.mark.slow
def test_a_repeat_after_a_restore_has_the_same_id(app, billing, upkeep):
    back_up(app)
    erase(app)
    restore_backup(app)
    upkeep("obligations", "apply")
    assert (len(billing.ids), len({*billing.ids})) == (2, 1)


def test_what_cannot_be_sent_is_refused_before_anything_is_erased(app, billing, upkeep):
    app.configure(recipients={"billing": {"send": ["users.biling_id"]}})
    assert ("biling_id" in upkeep("erase", A, "--yes").err, values(app, "email", "users")) == (
        True,
        [A, B],
    )
    with pytest.raises(UsageError, match="must be signed"):
        app.configure(signing_secrets=None)
