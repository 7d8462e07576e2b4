"""What real providers send, and what happens when the provider changes."""

import pytest

from orchestration.common.errors import ConflictError, NotFoundError, UsageError
from tests.support.console import add_user, words
from tests.support.oidc_provider import CLIENT_ID, CLIENT_SECRET, Provider

pytestmark = pytest.mark.slow

KIM = {"sub": "1", "preferred_username": "kim", "roles": ["operator"]}
ADDRESS = "kim@example.org"


@pytest.fixture
def provider(app, serve):
    provider = Provider()
    provider.url = serve(provider).url
    configure(app, provider)
    return provider


def configure(app, provider, **more):
    oidc = {"issuer": provider.url, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    app.configure(console={"url": "http://127.0.0.1", "oidc": oidc | more})


@pytest.fixture
def arrive(provider, visit):
    """The words of the refusal, or else "signed in"."""

    def with_claims(claims, visitor=None):
        provider.claims, visitor = claims, visitor or visit()
        answer = visitor.get("/sign-in/oidc")
        while answer.status_code == 302:
            back = visitor.get(answer.headers["Location"]).headers["Location"]
            answer = visitor.get(back.removeprefix("http://127.0.0.1/console"))
        return "signed in" if answer.status_code == 303 else words(answer)

    return with_claims


def accounts(app):
    return {row.name: row.roles for row in app.sql("SELECT name, roles FROM upkeep.users")}


def test_userinfo_fills_in_what_the_id_token_lacks_for_the_same_subject(app, provider, arrive):
    thin = {"sub": "1", "preferred_username": "kim"}
    assert "no claim roles for your roles" in arrive(thin)
    provider.userinfo = {"sub": "2", "roles": ["admin"]}
    assert "invalid_userinfo" in arrive(thin)
    provider.userinfo = {"roles": ["other"]}
    assert "claim roles gives you no role" in arrive(thin)
    provider.userinfo = {"roles": ["viewer"], "preferred_username": "other"}
    assert arrive(thin) == "signed in"
    assert accounts(app) == {"kim": ["viewer"]}
    provider.userinfo = 500
    assert "answered with HTTP 500" in arrive(thin)
    assert arrive(KIM) == "signed in"
    assert set(provider.scopes_asked) == {"openid profile"}


def test_without_a_user_name_a_verified_address_is_the_name(app, provider, arrive):
    nameless = {"sub": "auth0|1", "roles": ["viewer"]}
    assert "no claim preferred_username for your name, and no claim email" in arrive(nameless)
    assert provider.scopes_asked == ["openid profile", "openid profile email"]
    provider.userinfo = {"email_verified": True}  # which is not said of the ID token's address
    for doubt in ({}, {"email_verified": False}, {"email_verified": "false"}):
        provider.with_email_scope = {"email": ADDRESS} | doubt
        assert "no true claim email_verified" in arrive(nameless)
    assert accounts(app) == {}
    provider.with_email_scope = {"email": ADDRESS, "email_verified": True}
    assert arrive(nameless) == "signed in"
    provider.scopes_asked.clear()
    assert arrive(nameless) == "signed in"
    assert provider.scopes_asked == ["openid profile"]
    assert accounts(app) == {ADDRESS: ["viewer"]}


def test_only_a_verified_address_gives_a_role(app, provider, arrive):
    configure(app, provider, roles_claim="email", roles={ADDRESS: "admin"})
    provider.with_email_scope = {"email": ADDRESS}
    assert "email_verified with the address for your roles" in arrive({"sub": "1"})
    provider.with_email_scope["email_verified"] = "true"
    assert arrive({"sub": "1"}) == "signed in"
    assert accounts(app) == {ADDRESS: ["admin"]}


def test_an_address_that_is_set_as_the_name_need_only_not_be_denied(app, provider, arrive):
    configure(app, provider, name_claim="email")
    assert "no claim email for your name" in arrive(KIM)
    assert "email_verified" in arrive(KIM | {"email": ADDRESS, "email_verified": False})
    assert arrive(KIM | {"email": ADDRESS}) == "signed in"


def add_from_old_issuer(app, name, subject):
    app.sql(
        "INSERT INTO upkeep.users (name, roles, oidc_subject) VALUES (%s, '{viewer}', %s)",
        name,
        f"https://old.example.com/ {subject}",
    )


def test_the_command_moves_the_accounts_to_a_new_issuer(app, provider, arrive, upkeep):
    provider.issuer = f"{provider.url}/"
    add_from_old_issuer(app, "kim", "1")
    add_from_old_issuer(app, "sam", "2")
    assert f"link it to the subject “1” of the issuer “{provider.issuer}”" in arrive(KIM)
    assert arrive(KIM | {"sub": "2", "preferred_username": "samuel"}) == "signed in"
    move = ("user", "move-issuer", "https://old.example.com/", "--by", "root")
    assert "nothing was changed" in upkeep(*move).err
    assert upkeep(*move, "--yes").out.splitlines() == [
        "Moved: kim.",
        "Left, as their subjects have new accounts: sam.",
    ]
    assert arrive(KIM) == "signed in"
    [linked] = app.sql("SELECT * FROM upkeep.audit_records WHERE action = 'user_linked'")
    assert linked.operator == "root"
    issuers = {"issuer": provider.url, "old_issuer": "https://old.example.com"}
    assert linked.details == {"user": "kim", "same_subject": True, **issuers}


def test_the_command_links_an_account_to_a_new_subject(app, provider, arrive, upkeep, visit):
    before = visit()
    assert arrive(KIM, before) == "signed in"
    assert "subject “new”" in arrive(KIM | {"sub": "new"})
    assert upkeep("user", "link", "Kim", "--subject", "new").status == 0
    assert before.get("/auth").status_code == 401
    assert arrive(KIM | {"sub": "new"}) == "signed in"
    assert "already has the name" in arrive(KIM)

    add_user(app, "admin", "admin")
    add_from_old_issuer(app, "sam", "2")
    with app.open() as core:
        for call, arguments, kind, cause in [
            (core.users.link, ("sam", "new"), ConflictError, "already linked to kim"),
            (core.users.link, ("admin", "3"), ConflictError, "does not sign in through"),
            (core.users.link, ("sam", " "), UsageError, "1 to 255"),
            (core.users.link, ("sam", "3", "https://a b"), UsageError, "is a URL"),
            (core.users.move_issuer, (provider.url,), UsageError, "the same"),
            (core.users.move_issuer, ("https://typo",), NotFoundError, "old.example.com"),
        ]:
            with pytest.raises(kind, match=cause):
                call(*arguments)
    assert app.count("upkeep.audit_records WHERE action = 'user_linked'") == 1
