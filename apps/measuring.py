"""Installs and fills one application, drafts its map, and makes each person's requests."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from uuid import uuid4

from psycopg.conninfo import conninfo_to_dict

from apps.scoring import Score
from orchestration import Settings, Upkeep
from orchestration.local.postgres import EmbeddedPostgres
from tests.support.helpers import sql

HERE = Path(__file__).parent
INSTALLED = Path(os.environ.get("UPKEEP_APPS_DIR") or Path(gettempdir(), "upkeep-apps"))
_NO_SUCH_STEP = 3


@dataclass(frozen=True)
class Result:
    tables: int
    questions: int
    score: Score
    draft: str
    # What the application itself says, if it can be started.
    before: dict[str, bool] | None
    after: dict[str, bool] | None


def names() -> list[str]:
    return sorted(path.parent.name for path in HERE.glob("*/run"))


def measure(server: EmbeddedPostgres, name: str) -> Result:
    """Each person is erased from a copy of their own, with the proposals taken as they are."""
    with _database(server) as filled:
        for step in ("install", "fill"):
            _run(name, step, server.url(filled))
        labels = json.loads((INSTALLED / name / "labels.json").read_text())
        [(tables,)] = sql(server.url(filled), "SELECT count(*) FROM pg_stat_user_tables")
        with _database(server, filled) as copy:
            before = _check(name, server.url(copy))
        with _upkeep(server.url(filled), "") as upkeep:
            upkeep.setup.migrate()
            questions = upkeep.privacy.discover().questions
            draft = upkeep.privacy.discover(take_proposals=True).merged_into("")
        score, after = Score(), None
        for who, person in labels["people"].items():
            with (
                _database(server, filled) as copy,
                _upkeep(url := server.url(copy), draft) as upkeep,
            ):
                score.add_access(labels, who, upkeep.privacy.access(person["email"])[1])
                [request] = upkeep.privacy.erase(person["email"]).requests
                score.add_erasure(labels, who, request, _dump(url))
                after = _check(name, url) if who == "a" else after
    return Result(tables, len(questions), score, draft, before, after)


@contextmanager
def _database(server: EmbeddedPostgres, template: str = "template0") -> Iterator[str]:
    name = f"app_{uuid4().hex}"
    sql(server.url("postgres"), f"CREATE DATABASE {name} TEMPLATE {template}")
    try:
        yield name
    finally:
        sql(server.url("postgres"), f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def _upkeep(url: str, draft: str) -> Iterator[Upkeep]:
    with TemporaryDirectory() as folder, chdir(folder):
        Path("upkeep.toml").write_text(draft)
        with Upkeep(Settings(database_url=url, home=Path(folder)), actor="measurement") as upkeep:
            yield upkeep


def _run(name: str, step: str, url: str) -> bool:
    """False if the application has no such step."""
    parts, folder = conninfo_to_dict(url), INSTALLED / name
    folder.mkdir(parents=True, exist_ok=True)
    variables = {
        f"PG{key.upper()}": str(parts[key]) for key in ("host", "port", "user", "password")
    }
    variables |= {"PGDATABASE": str(parts["dbname"]), "DATABASE_URL": url, "APP_DIR": str(folder)}
    variables["PATH"] = f"{os.environ['PATH']}:{Path(sys.executable).parent}"
    done = subprocess.run(
        [HERE / name / "run", step], env=os.environ | variables, stdout=sys.stderr
    )
    if done.returncode != _NO_SUCH_STEP:
        done.check_returncode()
    return done.returncode == 0


def _check(name: str, url: str) -> dict[str, bool] | None:
    path = INSTALLED / name / "check.json"
    path.unlink(missing_ok=True)
    return json.loads(path.read_text()) if _run(name, "check", url) else None


def _dump(url: str) -> str:
    """With `bytea` as text, so that a marker in it shows."""
    variables = os.environ | {"PGOPTIONS": "-c bytea_output=escape"}
    return subprocess.check_output(["pg_dump", url], env=variables, text=True)
