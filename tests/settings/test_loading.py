from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict

from orchestration import Settings
from orchestration.common.errors import UsageError
from orchestration.settings import load_settings

FILE = 'timezone = "Europe/Zurich"\n# Köln\n[retention]\ngrace = "3 days"\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_file_is_read_however_it_was_saved(encoding, newline):
    Path("upkeep.toml").write_text(FILE, encoding=encoding, newline=newline)
    settings = load_settings()
    assert settings.timezone == "Europe/Zurich"
    assert settings.retention.grace == timedelta(days=3)


@pytest.mark.parametrize("name", [".env", "upkeep.toml"])
def test_utf_16_without_its_mark_is_named_and_never_read_as_empty(name):
    Path(name).write_text('UPKEEP_TIMEZONE="UTC"\n', encoding="utf-16-le")
    with pytest.raises(UsageError, match="save it as UTF-8"):
        load_settings()


def test_env_file_with_bom_crlf_quotes_and_strangers():
    lines = [
        'UPKEEP_DATABASE_URL="postgres://app:p@ss@db.example.com/crm"',
        "export UPKEEP_LIVE='retry_dispatches, purge_import_jobs'",
        "DAGSTER_POSTGRES_URL=postgresql+psycopg2://d:d@db.example.com/dagster",
        "UPKEEP_SMTP_URL=",
        "SOMETHING_ELSE=1",
    ]
    Path(".env").write_text("\r\n".join(lines), encoding="utf-8-sig", newline="")
    settings = load_settings()
    assert settings.database_url.get_secret_value() == "postgresql://app:p%40ss@db.example.com/crm"
    assert settings.dagster_postgres_url.get_secret_value().startswith("postgresql://d:d@")
    assert settings.live == ("retry_dispatches", "purge_import_jobs")


def test_the_environment_wins_over_the_file_and_may_keep_its_quotes(monkeypatch):
    Path("upkeep.toml").write_text(FILE)
    monkeypatch.setenv("UPKEEP_TIMEZONE", '"UTC"')
    monkeypatch.setenv("UPKEEP_RETENTION__BATCH_SIZE", "7")
    settings = load_settings()
    assert settings.timezone == "UTC"
    assert settings.retention.batch_size == 7
    assert settings.retention.grace == timedelta(days=3)


def password_in(url):
    return conninfo_to_dict(Settings(database_url=url).database_url.get_secret_value())["password"]


@pytest.mark.parametrize(
    "password", ["p@ss", "100%", "50%off", "%abc", "a/b#c?d", "a:b@c%41", "ä ö"]
)
def test_a_password_may_be_pasted_as_it_is(password):
    assert (
        password_in(f"postgres://app:{password}@db.example.com:5433/crm?sslmode=require")
        == password
    )


@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufffd"), min_size=1)
)
def test_an_encoded_password_is_not_encoded_again(password):
    assert (
        password_in(f"postgresql://app:{quote(password, safe='')}@db.example.com/crm") == password
    )


RULE = '[rules.delete_old_sessions]\ntable = "s"\ncounts_from = "at"\n'


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("timezon = 'UTC'", "timezon: unknown key; did you mean timezone?"),
        ("[dispatch]\nmax_ag = '1d'", "dispatch: unknown key max_ag; did you mean max_age?"),
        ("timezone = 'berlin'", "timezone: unknown time zone; did you mean Europe/Berlin?"),
        (
            "[jobs.purge_import_jobs]\nschedule = '0 25 * * *'",
            "purge_import_jobs.schedule: bad hour",
        ),
        ("[jobs.purge_import_jobs]\nschedule = 'daily'", "a cron line has five fields"),
        ("[jobs.purge_imports]\nenabled = false", "did you mean purge_import_jobs?"),
        ("[jobs.deliver_outbox]\nschedule = '* * * * *'", "this job has no schedule"),
        ("[retention]\npurge_after = '0d'", "retention.purge_after: must be longer than zero"),
        ("[retention]\npseudonymize_after = '-1d'", "pseudonymize_after: must be longer than zero"),
        ("[retention]\npurge_after = 90", "retention.purge_after: write a number and a unit"),
        ("[retention]\npurge_after = '9999999999y'", "100 years at most"),
        (RULE + "period = 0\naction = 'delete'", "sessions.period: must be longer than zero"),
        (RULE + "period = '1d'", "sessions.action: is required"),
        (RULE + "period = '1d'\naction = 'scrub'", 'action "scrub" needs columns'),
        (RULE + "period = '1d'\naction = 'update'", 'action "update" needs set'),
        ("[tables.leads]\nabsent = ['clock_stoped_at']", "did you mean clock_stopped_at?"),
        ("[tables.leads]\ncolumns.emial = 'x'", "did you mean email?"),
        ("[tables.leads]\npersonal.fax = 'nul'", 'tables.leads.personal.fax: write "null"'),
        ("live = ['retry_dispatch']", "did you mean retry_dispatches?"),
        ("[retention]\nlive = 'all'", "retention: unknown key live"),
        ("[dispatch.receivers.'example.com']\nrate = 1", "name each receiver like"),
        ("[dispatch\n", "upkeep.toml is not valid TOML"),
    ],
)
def test_a_mistake_gives_status_2_with_the_key_and_the_fix(upkeep, content, told):
    Path("upkeep.toml").write_text(content)
    printed = upkeep("status")
    assert printed.status == 2
    assert told in printed.err


@pytest.mark.parametrize(
    ("name", "value", "told"),
    [
        ("UPKEEP_DATABSE_URL", "postgres://u:SECRET@h/d", "did you mean UPKEEP_DATABASE_URL?"),
        ("UPKEEP_DATABASE_URL", "mysql://u:SECRET@h/d", "UPKEEP_DATABASE_URL: write it as"),
        ("UPKEEP_SIGNING_SECRETS", "SECRET!", "UPKEEP_SIGNING_SECRETS: write whsec_"),
        ("UPKEEP_PSEUDONYM_KEYS", "SECRET", "at least 16 characters"),
        ("UPKEEP_SLACK_WEBHOOK_URL", "hooks.example.com/SECRET", "must be a URL"),
        ("UPKEEP_TELEGRAM_TOKEN", "SECRET", "UPKEEP_TELEGRAM_CHAT_ID"),
        ("UPKEEP_SMTP_URL", "smtp://u:SECRET@example.com", "set UPKEEP_MAIL_FROM"),
        ("UPKEEP_CONFIG", "missing.toml", "missing.toml: No such file"),
    ],
)
def test_a_bad_variable_is_named_but_not_shown(upkeep, monkeypatch, name, value, told):
    monkeypatch.setenv(name, value)
    printed = upkeep("status")
    assert printed.status == 2
    assert told in printed.err
    assert "SECRET" not in printed.err.replace("SECRETS", "")


def test_only_the_embedded_database_is_live_by_itself():
    named = Settings(database_url="postgres://db.example.com/crm")
    assert all(map(Settings().is_live, named.job_names))
    assert list(filter(named.is_live, named.job_names)) == [
        "follow_up_requests",
        "check_compliance",
        "report_compliance",
        "prune_history",
    ]
    assert named.model_copy(update={"live": ("retry_dispatches",)}).is_live("deliver_outbox")
