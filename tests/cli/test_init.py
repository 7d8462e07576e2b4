import io
import re
from pathlib import Path
from uuid import uuid4

import pytest

from orchestration.settings import load_settings
from tests.support.helpers import free_port
from tests.support.shop import TABLES


@pytest.fixture
def url(app, monkeypatch):
    """Of a role with no rights, on a database that has never seen Upkeep, in an empty folder."""
    role = f"role_{uuid4().hex}"
    app.sql(f"DROP SCHEMA upkeep CASCADE; CREATE ROLE {role} LOGIN PASSWORD 'p@ss #1'; {TABLES}")
    Path("upkeep.toml").unlink()
    monkeypatch.delenv("UPKEEP_DATABASE_URL")
    return re.sub(r"//.*@", f"//{role}:p@ss #1@", app.url)


@pytest.mark.slow
def test_it_stores_secrets_drafts_the_map_and_prints_the_grants(app, upkeep, url, monkeypatch):
    first = upkeep("init", "--database", url, "--json").json
    assert Path(".env").stat().st_mode & 0o777 == 0o600
    secrets = Path(".env").read_text()
    assert load_settings().signing_secrets
    assert load_settings().map["customer"].identifiers["email"] == ("email",)

    app.sql("".join(first["grants"]))
    monkeypatch.setattr("sys.stdin", io.StringIO("a long enough password\n"))
    second = upkeep("init", "--force", "--admin", "admin", "--json").json
    assert Path(".env").read_text() == secrets
    app.sql("".join(second["grants"]))
    printed = upkeep("doctor")
    assert printed.status == 0, printed.out
    assert [user["name"] for user in upkeep("user", "list", "--json").json] == ["admin"]


def test_a_database_that_does_not_answer_leaves_no_file(upkeep, url):
    printed = upkeep("init", "--database", f"postgres://u:SECRET@127.0.0.1:{free_port()}/none")
    assert "unreachable" in printed.err
    assert "SECRET" not in printed.err
    assert list(Path().glob("*.toml")) + list(Path().glob(".env")) == []


def test_a_database_with_no_free_connection_gets_one_clear_line(app, upkeep, url):
    upkeep("init", "--database", url)
    app.sql(f"ALTER DATABASE {app.name} CONNECTION LIMIT 0")
    [line] = upkeep("status").err.splitlines()
    assert "too many connections" in line


def test_exported_databases_are_saved_and_other_exported_variables_are_named(
    upkeep, url, monkeypatch
):
    monkeypatch.setenv("UPKEEP_DATABASE_URL", url)
    monkeypatch.setenv("DAGSTER_POSTGRES_URL", "postgres://dagster:a $b@127.0.0.1/history")
    monkeypatch.setenv("UPKEEP_TIMEZONE", "UTC")
    exported = load_settings()
    assert "add them to .env: UPKEEP_TIMEZONE\n" in upkeep("init").out
    for name in ("UPKEEP_DATABASE_URL", "DAGSTER_POSTGRES_URL"):
        monkeypatch.delenv(name)
    saved = load_settings()
    assert saved.database_url == exported.database_url
    assert saved.dagster_postgres_url == exported.dagster_postgres_url
