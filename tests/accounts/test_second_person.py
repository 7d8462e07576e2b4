"""No admin can be either of an erasure's two people by way of another account."""

import pytest

from orchestration.audit import Actor
from orchestration.common.errors import ForbiddenError
from orchestration.core.server import sign_in

ADDRESS, OWN, KNOWN = "x@example.org", "the owner's password", "the admin knows this"
OFFICER = "privacy_officer"

pytestmark = pytest.mark.usefixtures("cheap_hashing")


def test_an_account_that_an_admin_could_use_neither_proposes_nor_approves(app):
    app.configure(console={"erasure_needs_second_person": True})
    key = app.add_lead(email=ADDRESS)
    with app.open() as command:

        def signed_in(name, password=KNOWN):
            secret = command.server.sign_in.with_password(name, password, "here")
            login = command.server.sign_in.login_of_session(secret)
            return command.acting_as(Actor.signed_in("console", login))

        for name, role in {"admin": "admin", "first": OFFICER, "taken": OFFICER}.items():
            command.users.add(name, OWN, role)
        admin = signed_in("admin", OWN)
        admin.users.set_password("taken", KNOWN)
        admin.users.add("made", "a first password", OFFICER)
        signed_in("made", "a first password").users.change_own_password(
            "a first password", KNOWN, "here"
        )
        admin.users.add("helper", KNOWN, "admin")
        signed_in("helper").users.set_roles("admin", "admin", OFFICER)
        command.users.set_roles("helper", OFFICER)
        token = command.server.sign_in.login_of_token(admin.tokens.add("robot", OFFICER))
        puppets = [
            *map(signed_in, ("taken", "made", "helper")),
            signed_in("admin", OWN),
            command.acting_as(Actor.signed_in("api", token)),
        ]
        proposal = signed_in("first", OWN).requests.propose(ADDRESS)
        for puppet in puppets:
            with pytest.raises(ForbiddenError, match=r"two people|a token"):
                puppet.requests.approve(proposal.id, ADDRESS)
            with pytest.raises(ForbiddenError, match=r"two people|a token"):
                puppet.requests.propose("other@example.org")
        with pytest.raises(ForbiddenError, match="second person"):
            signed_in("first", OWN).requests.erase_undecided(proposal.reference, "leads", key)
        assert app.row("leads", key).email == ADDRESS

        command.users.set_password("made", OWN)
        admin.users.set_roles("made", OFFICER, "operator")
        signed_in("made", OWN).requests.approve(proposal.id, ADDRESS)
    assert app.row("leads", key).email != ADDRESS


def test_a_password_that_is_reset_while_it_is_checked_opens_nothing(app, monkeypatch):
    with app.open() as command:
        command.users.add("kim", KNOWN, OFFICER)

        def reset_meanwhile(*_):
            command.users.set_password("kim", OWN)
            return True

        monkeypatch.setattr(sign_in, "is_right", reset_meanwhile)
        with pytest.raises(ForbiddenError, match="wrong"):
            command.server.sign_in.with_password("kim", KNOWN, "here")
