"""Every process works from the same settings, or says that two differ."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from orchestration import Settings, UpkeepComponent, UsageError
from orchestration.local.running import only_one
from orchestration.settings import load_settings
from orchestration.settings.files import environment, pinned

RULE = {"table": "users", "counts_from": {"sql": "now()"}, "period": "1d", "action": "delete"}


@pytest.mark.slow
def test_a_process_that_was_started_sees_no_later_edit_and_no_copy_of_the_env_file(monkeypatch):
    Path(".env").write_text("UPKEEP_LIVE=all\nPGAPPNAME=old\nUPKEEP_BASE_URL=https://a.example")
    filler = "".join(f"# {os.urandom(32).hex()}\n" for _ in range(5000))
    Path("upkeep.toml").write_text(f'timezone = "Asia/Tokyo"\n{filler}')
    monkeypatch.setenv("UPKEEP_LIVE", "retry_dispatches")
    monkeypatch.setenv("PGAPPNAME", "exported")
    started = pinned(environment())

    Path("upkeep.toml").write_text("a typo")
    Path(".env").write_text("UPKEEP_BASE_URL=https://b.example")
    as_dagster_leaves_it = started | {"UPKEEP_LIVE": "all", "PGAPPNAME": "old"}
    script = (
        "import os; from orchestration.settings import load_settings; s = load_settings();"
        "print(*s.live, s.timezone, s.base_url, os.environ['PGAPPNAME'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], env=as_dagster_leaves_it)
    assert printed == b"retry_dispatches Asia/Tokyo https://a.example exported\n"


def test_up_refuses_two_dagster_homes(upkeep, monkeypatch):
    Path(".env").write_text("DAGSTER_HOME=/srv/one")
    monkeypatch.setenv("DAGSTER_HOME", "/srv/other")
    assert "Remove one of the two" in upkeep("up").err


def test_the_component_refuses_a_recipient_that_an_erasure_by_command_would_not_tell(app):
    component = UpkeepComponent(settings={"recipients": {"billing": {"manual": "by mail"}}})
    with pytest.raises(UsageError, match=r"differ .* in: recipients\. Move"):
        component.build_defs(None)


def test_the_component_refuses_a_rule_that_the_command_cannot_see(app):
    component = UpkeepComponent(settings={"rules": {"tidy": RULE}, "timezone": "UTC"})
    with pytest.raises(UsageError, match=r"differ .* in: rules\. Move"):
        component.build_defs(None)
    app.configure(rules={"tidy": RULE})
    assert component.build_defs(None).resolve_schedule_def("tidy_schedule")


def test_python_sees_what_dev_chose_for_the_embedded_database_alone():
    Path(".upkeep").mkdir()
    Path(".upkeep/dev.json").write_text('{"manager_email": "a@example.org", "timezone": "UTC"}')
    settings = Settings(timezone="Asia/Tokyo")
    assert (settings.manager_email, settings.timezone) == ("a@example.org", "Asia/Tokyo")
    assert Settings(database_url="postgresql://127.0.0.1/x").manager_email is None


def test_one_key_of_a_section_leaves_the_others_that_dev_chose():
    Path(".upkeep").mkdir()
    Path(".upkeep/dev.json").write_text('{"outbox": {"language": "en", "digest_above": 3}}')
    outbox = Settings(outbox={"digest_above": 5}).outbox
    assert (outbox.language, outbox.digest_above) == ("en", 5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a." * 30_000 + "a = 1", "more than 20 parts"),
        ("[" + "'a' . \"b\"." * 10_000 + "a]", "more than 20 parts"),
        ("a = " + "[" * 10_000, "too deeply"),
        ("a = " + "{a = " * 10_000, "too deeply"),
        ("[orders]\nworkflow_fields.a = " + "[" * 300 + "]" * 300, "orders.workflow_fields"),
        ("a = " + "9" * 10_000, "not valid TOML"),
        ("#" * 2_000_001, "over the limit of 2 MB"),
        ("".join(f"[rules.a{n}]\n" for n in range(5000)), "rules.a0.table: is required"),
    ],
    ids=range(8),
)
def test_a_hostile_file_gets_a_short_error(text, cause):
    Path("upkeep.toml").write_text(text)
    with pytest.raises(UsageError, match=cause) as refusal:
        load_settings()
    assert len(str(refusal.value)) < 5000


def test_a_long_env_file_is_refused():
    Path(".env").write_text("".join(f"K{n}=1\n" for n in range(10_000)))
    with pytest.raises(UsageError, match="over the limit of 2,000 lines"):
        load_settings()


@pytest.mark.slow
def test_status_and_doctor_say_that_a_job_is_still_live_until_the_restart(app, upkeep):
    app.configure(live=["retry_dispatches", "purge_import_jobs"])
    with only_one(app.settings, app.settings.dagster.url):
        assert "other settings" not in upkeep("status").out
        app.configure(live=["retry_dispatches"])
        assert all("still live: purge_import_jobs" in upkeep(c).out for c in ("status", "doctor"))
    assert "other settings" not in upkeep("status").out


@pytest.mark.parametrize(
    "line", ['UPKEEP_DATABASE_URL="postgres://app:secret@db/app', "A B=secret"]
)
def test_a_line_of_the_env_file_that_cannot_be_read_is_not_skipped(upkeep, line):
    Path(".env").write_text(f"A=1\r\n\r\n{line}\r\nB=2\r\n")
    refused = upkeep("erase", "somebody@example.org", "--yes")
    assert (refused.status, "line 3 is not NAME=value" in refused.err) == (2, True)
    assert "secret" not in refused.err + refused.out


@pytest.mark.parametrize("command", ["erase a@example.org --yes", "doctor", "run check_compliance"])
def test_a_command_in_the_wrong_folder_makes_no_empty_database_to_work_on(upkeep, command):
    refused = upkeep(*command.split())
    assert (refused.status, "Is this the right folder?" in refused.err) == (2, True)
    assert list(Path().iterdir()) == []


def test_an_empty_live_list_does_not_lose_to_a_file():
    Path(".env").write_text("UPKEEP_LIVE=all\n")
    command, variables = [sys.executable, "-m", "orchestration", "status"], {"UPKEEP_LIVE": ""}
    refused = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert "UPKEEP_LIVE is empty" in refused.stderr
    assert load_settings(live="none").live == ()


@pytest.mark.parametrize("command", ["init --force", "up", "dev"])
def test_an_env_file_that_dagster_could_not_read_is_refused(app, upkeep, command):
    Path(".env").write_text("UPKEEP_TIMEZONE=UTC\n", encoding="utf-16")
    refused = upkeep(*command.split())
    assert (refused.status, "save it as UTF-8" in refused.err) == (2, True)
