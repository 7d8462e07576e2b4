import re
import subprocess
import sys

import httpx
import pytest

from orchestration.accounts.developer import developer_link
from orchestration.console.app import PAGES
from tests.support.console import PASSWORD, add_user, hidden_fields, notice, words
from tests.support.helpers import free_port
from tests.support.oidc_provider import CLIENT_ID, CLIENT_SECRET, Provider, new_key
from tests.support.processes import started
from tests.support.servers import AUTHORIZED

DEV = """
import signal
from orchestration.accounts.developer import developer_link
from orchestration.settings import load_settings
with developer_link(load_settings()) as secret:
    print(secret, flush=True)
    signal.pause()
"""
ROUTES = [
    (method, re.sub(r"{\w+}", "1", route.path))
    for page in PAGES
    for route in page.router.routes
    for method in route.methods
]


@pytest.mark.slow
def test_every_route_needs_a_session_and_every_post_the_csrf_token(visit):
    kim, stranger = visit("kim", "admin", "privacy_officer"), visit()
    assert stranger.sign_in("nobody").status_code == 403
    assert len(ROUTES) > 50
    for method, path in ROUTES:
        if method == "POST":
            assert stranger.submit(path).status_code == 401, path
            assert "another site" in kim.post(path, data={"csrftoken": stranger.token}).text, path
        else:
            answer = stranger.get(path, headers=AUTHORIZED)
            assert answer.headers["Location"].startswith("/console/sign-in?next="), path
    without_cookies = visit().post("/sign-in", data={"name": "kim", "password": PASSWORD})
    assert without_cookies.status_code == 403


@pytest.mark.slow
def test_signing_in_leads_back_to_this_host_only_and_signing_out_ends_the_session(app, visit):
    add_user(app, "kim", "viewer")
    kim = visit()
    assert "The name or the password is wrong." in words(kim.sign_in("kim", "a guess"))
    for elsewhere in ("//example.org", "https://example.org", "/\\example.org", "/\t/example.org"):
        assert kim.sign_in("kim", next=elsewhere).headers["Location"] == "/console/"
    answer = kim.sign_in("kim", next="/console/audit?by=kim")
    assert answer.headers["Location"] == "/console/audit?by=kim"
    assert re.search("httponly; samesite=lax", answer.headers["Set-Cookie"])
    headers = kim.get("/").headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"

    copy = visit()
    copy.cookies = httpx.Cookies(kim.cookies)
    assert copy.get("/auth").headers["Upkeep-Dagster-Access"] == "read"
    kim.submit("/sign-out")
    assert copy.get("/auth").status_code == 401


def follow_link(visitor, secret):
    fields = hidden_fields(visitor.get("/sign-in/link")) | {"secret": secret}
    return visitor.post("/sign-in/link", data=fields)


@pytest.mark.slow
def test_the_link_of_dev_works_once_and_its_login_ends_with_dev_even_after_kill_9(app, visit):
    first, second = visit(), visit()
    with started(sys.executable, "-c", DEV, stdout=subprocess.PIPE, text=True) as dev:
        secret = dev.stdout.readline().strip()
        follow_link(first, secret)
        assert "used up" in words(follow_link(second, secret))
        assert first.get("/accounts").status_code == 200
        assert second.get("/accounts").status_code == 303
    assert first.get("/accounts").status_code == 303
    assert app.count("upkeep.users") == app.count("upkeep.sessions") == 0
    with developer_link(app.settings) as unused:
        assert first.get("/accounts").status_code == 303
    assert "used up" in words(follow_link(second, unused))


@pytest.mark.slow
def test_the_cookies_of_other_applications_break_no_form(app, visit):
    add_user(app, "kim", "admin")
    odd = ["a=b c", 'a={"b": [1, 2]}', 'a="b', "a=Jörg €", "no value", "a b=c", "path=/", "a:b=@"]
    kim = visit()

    def add_foreign_cookie(request):
        own = request.headers.get("Cookie", "")
        given = [cookie, own, cookie, own and "upkeep_csrf=stale"]
        request.headers.encoding = "utf-8"
        request.headers["Cookie"] = "; ".join(filter(None, given))

    kim.event_hooks = {"request": [add_foreign_cookie]}
    for cookie in odd:
        kim.cookies.clear()
        assert kim.sign_in("kim").status_code == 303, cookie
        assert kim.post("/sign-out", data={"csrftoken": "forged"}).status_code == 403, cookie
        assert kim.submit("/sign-out").status_code == 204, cookie


@pytest.mark.slow
def test_an_admin_manages_accounts_but_not_their_own(visit):
    admin, kim = visit("admin", "admin"), visit()
    notice(admin.confirm(admin.get("/accounts/new"), name="kim", password=PASSWORD, roles="viewer"))
    kim.sign_in("kim")
    notice(admin.confirm(admin.get("/accounts/change?name=kim"), roles=["operator"]))
    assert kim.get("/auth").headers["Upkeep-Dagster-Access"] == "launch"
    assert kim.submit("/password", old="a guess", new=PASSWORD.upper()).status_code == 403
    assert kim.submit("/password", old=PASSWORD, new=PASSWORD.upper()).status_code == 204
    assert kim.sign_in("kim", PASSWORD.upper()).status_code == 303
    assert 'hx-get="/console/accounts/disable?name=kim"' in admin.get("/accounts").text
    dialog = admin.get("/accounts/disable?name=kim")
    assert "Disable kim?" in words(dialog)
    assert kim.get("/auth").status_code == 204
    notice(admin.confirm(dialog))
    assert kim.get("/").status_code == 303
    assert "your own account" in admin.submit("/accounts/disable", name="admin").text
    assert "your own" in admin.submit("/accounts/change", name="admin", roles="viewer").text


@pytest.mark.slow
def test_a_named_token_obeys_its_roles_acts_under_its_name_and_can_be_revoked(app, visit, serve):
    app.add_dispatch(serve(410).url)
    app.sweep()
    admin, api = visit("admin", "admin"), visit()
    api.base_url = str(api.base_url).removesuffix("console/")

    def token(name, role):
        dialog = admin.confirm(admin.get("/tokens/new"), name=name, roles=role)
        return {"Authorization": "Bearer " + re.search(r"upk_[\w-]+", dialog.text)[0]}

    viewer, operator = token("grafana", "viewer"), token("pager", "operator")
    decision = {"resolution": "cancelled", "resolvedBy": "somebody else"}
    path = "/dead-letter-queue/DL-1/resolve"
    assert api.get("/metrics", headers=viewer).status_code == 200
    assert "role operator" in api.patch(path, json=decision, headers=viewer).json()["error"]
    for personal in ("/holds", "/events?follow=false", "/orders/1"):
        assert api.get(personal, headers=operator).status_code == 403
    assert api.patch(path, json=decision, headers=operator).json()["data"]["resolvedBy"] == "pager"
    records = api.get("/audit/records?table=dispatch_errors", headers=AUTHORIZED).json()["data"]
    assert records[-1]["operator"] == "pager"
    assert records[-1]["authentication"] == "token"
    notice(admin.confirm(admin.get("/tokens/revoke?name=grafana")))
    assert api.get("/metrics", headers=viewer).status_code == 401


def use_provider(app, issuer):
    oidc = {"issuer": issuer, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    oidc |= {"roles_claim": "realm.groups", "roles": {"on-call": "operator"}}
    app.configure(console={"url": "http://127.0.0.1", "oidc": oidc})


@pytest.mark.slow
def test_openid_connect_takes_roles_from_a_verified_claim_and_takes_over_no_account(
    app, serve, visit
):
    provider = Provider()
    use_provider(app, serve(provider).url)
    admin, kim, other = visit("admin", "admin"), visit(), visit()
    kims = {"sub": "1", "preferred_username": "kim", "realm": {"groups": ["on-call", "other"]}}

    def callback(visitor, claims):
        provider.claims = claims
        at_provider = visitor.get("/sign-in/oidc?next=/console/rules").headers["Location"]
        return visitor.get(at_provider).headers["Location"].removeprefix("http://127.0.0.1/console")

    def refusal(claims):
        answer = other.get(callback(other, claims))
        assert answer.status_code == 403
        return words(answer)

    back = callback(kim, kims)
    assert "mismatching_state" in words(other.get(back))
    assert kim.get(back).headers["Location"] == "/console/rules"
    assert "kim operator OpenID Connect" in words(admin.get("/accounts"))
    assert "kim signed in: OpenID Connect" in words(kim.get("/audit?by=kim"))

    assert "no role in Upkeep" in refusal(kims | {"realm": {"groups": ["admin"]}})
    assert "no claim realm.groups for your roles" in refusal({"sub": "1"})
    assert "access_denied" in refusal(None)
    for spoilt in ({"aud": "other"}, {"iss": "http://other"}, {"nonce": "old"}, {"exp": 1}):
        assert "Signing in failed" in refusal(kims | spoilt)
    provider.signing_key = new_key()
    assert "Signing in failed" in refusal(kims)
    provider.signing_key = provider.published_key
    namesake = callback(other, kims | {"sub": "2", "preferred_username": "Admin"})
    assert "already has the name" in words(other.get(namesake))
    notice(admin.submit("/accounts/disable", name="kim"))
    assert "disabled" in refusal(kims)
    assert other.get("/auth").status_code == kim.get("/auth").status_code == 401


@pytest.mark.slow
def test_with_the_provider_and_the_database_down_the_pages_say_so(app, visit):
    use_provider(app, f"http://127.0.0.1:{free_port()}")
    app.connect_as(f"postgresql://someone@127.0.0.1:{free_port()}/gone")
    visitor = visit()
    assert "The provider did not answer" in words(visitor.get("/sign-in/oidc"))
    answer = visitor.sign_in("kim")
    assert answer.status_code == 503
    assert "The database does not answer" in words(answer)
    assert "127.0.0.1" not in words(answer)
