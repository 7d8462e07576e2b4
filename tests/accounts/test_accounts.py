import io
import subprocess
import sys

import pytest

from orchestration.common.errors import ConflictError, ForbiddenError, UsageError
from tests.support.application import everything_in
from tests.support.processes import at_once

PASSWORD = "correct horse battery"

pytestmark = pytest.mark.usefixtures("cheap_hashing")


@pytest.fixture
def core(app):
    with app.open() as upkeep:
        yield upkeep


@pytest.mark.slow
def test_the_commands_add_list_and_disable_and_store_only_hashes(app, core, upkeep, monkeypatch):
    assert "upkeep user add" in upkeep("user", "list").out
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{PASSWORD}\n"))
    assert upkeep("user", "add", "kim", "--role", "privacy-officer", "--role=admin").status == 0
    [listed] = upkeep("user", "list", "--json").json
    assert listed["roles"] == ["privacy_officer", "admin"]
    session = core.server.sign_in.with_password("Kim", PASSWORD, "here")
    token = upkeep("token", "add", "grafana", "--role", "viewer").out.strip()
    assert core.server.sign_in.login_of_session(session).name == "kim"
    assert core.server.sign_in.login_of_token(token).roles == ["viewer"]
    stored = everything_in(app.url)
    assert "$argon2id$" in stored
    assert [secret for secret in (PASSWORD, session, token) if secret in stored] == []

    assert upkeep("user", "disable", "kim").status == 0
    assert upkeep("token", "revoke", "grafana").status == 0
    assert core.server.sign_in.login_of_token(token) is None
    with pytest.raises(ForbiddenError, match="disabled"):
        core.server.sign_in.with_password("kim", PASSWORD, "here")
    assert upkeep("user", "enable", "kim").status == 0
    assert core.server.sign_in.login_of_session(session) is None


def test_bad_accounts_are_refused_with_the_cause(core):
    core.tokens.add("taken", "viewer")
    for name, password, role, kind, cause in [
        ("kim", "short", "viewer", UsageError, "12 to 1000 characters"),
        ("kim", PASSWORD, "root", UsageError, "viewer, operator"),
        ("a\nb", PASSWORD, "viewer", UsageError, "one line"),
        ("", PASSWORD, "viewer", UsageError, "1 to 100"),
        ("Taken", PASSWORD, "viewer", ConflictError, "already has the name"),
    ]:
        with pytest.raises(kind, match=cause):
            core.users.add(name, password, role)
    assert core.users.all() == []


def test_guesses_are_limited_even_when_they_come_at_once(app, core):
    core.users.add("kim", PASSWORD, "viewer")

    def guess(password="wrong", address="there"):
        with pytest.raises(ForbiddenError) as refused:
            core.server.sign_in.with_password("kim", password, address)
        return str(refused.value)

    assert at_once(*[guess] * 8).count("the name or the password is wrong") == 5
    assert "too many" in guess(PASSWORD)
    assert core.server.sign_in.with_password("kim", PASSWORD, "here")
    app.sql("INSERT INTO upkeep.sign_in_attempts SELECT name_digest, n FROM"
            " upkeep.sign_in_attempts, generate_series(1, 9) n")  # fmt: skip
    assert "too many" in guess(PASSWORD, "here")
    app.sql("UPDATE upkeep.sign_in_attempts SET at = at - interval '15 minutes'")
    assert core.server.sign_in.with_password("kim", PASSWORD, "there")


def test_a_new_password_lifts_the_lockout_of_that_name_alone(core):
    for name in ("Kim", "sam"):
        core.users.add(name, PASSWORD, "viewer")
        for cause in ["is wrong"] * 5 + ["too many"]:
            with pytest.raises(ForbiddenError, match=cause):
                core.server.sign_in.with_password(name.upper(), "a guess", "there")
    core.users.set_password("kim", PASSWORD.upper())
    assert core.server.sign_in.with_password("kim", PASSWORD.upper(), "there")
    with pytest.raises(ForbiddenError, match="too many"):
        core.server.sign_in.with_password("sam", PASSWORD, "there")


def test_a_session_follows_the_roles_and_ends_with_its_time_or_a_new_password(app, core):
    core.users.add("kim", PASSWORD, "admin")
    first = core.server.sign_in.with_password("kim", PASSWORD, "here")
    core.users.set_roles("kim", "viewer")
    assert core.server.sign_in.login_of_session(first).roles == ["viewer"]
    core.users.set_password("kim", PASSWORD.upper())
    assert core.server.sign_in.login_of_session(first) is None
    second = core.server.sign_in.with_password("kim", PASSWORD.upper(), "here")
    app.sql("UPDATE upkeep.sessions SET expires_at = expires_at - interval '12 hours'")
    assert core.server.sign_in.login_of_session(second) is None


@pytest.mark.slow
def test_the_command_starts_without_the_console_and_its_libraries():
    code = "import sys, orchestration.cli; orchestration.cli.build_app(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "orchestration.cli.accounts" in loaded
    assert not loaded & {"orchestration.console", "argon2", "authlib", "asgi_csrf", "itsdangerous"}
