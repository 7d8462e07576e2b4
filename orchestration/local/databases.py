"""The two databases: those that the settings name, or else the embedded ones."""

import atexit
from functools import cache
from pathlib import Path

from orchestration.common.errors import UsageError
from orchestration.database import Database
from orchestration.database.migrate import create_app_tables, migrate
from orchestration.local.postgres import EmbeddedPostgres
from orchestration.settings import Settings

_prepared: set[Path] = set()


def application_database(settings: Settings) -> Database:
    if settings.database_url:
        return Database(settings.database_url.get_secret_value(), settings.database)
    server = _embedded(settings.home)
    if settings.home not in _prepared:
        with Database(server.ensure_database("application")) as database:
            migrate(database)
            create_app_tables(database, settings)
        _prepared.add(settings.home)
    return Database(server.url("application"), settings.database)


def require_existing_database(settings: Settings) -> None:
    """In a new and empty one, each check would pass and each erasure would be complete."""
    home = settings.home
    if not settings.database_url and not (
        (home / "postgres").exists() and _embedded(home).has_database("application")
    ):
        raise UsageError(
            f"UPKEEP_DATABASE_URL is not set, and {home} has no embedded database. Is this the "
            "right folder? To begin here, run `upkeep init`, `upkeep dev` or `upkeep migrate`"
        )


def dagster_database_url(settings: Settings) -> str:
    if settings.dagster_postgres_url:
        return settings.dagster_postgres_url.get_secret_value()
    return _embedded(settings.home).ensure_database("dagster")


def running_dagster_database_url(settings: Settings) -> str | None:
    """Like `dagster_database_url`, but None where that would start the embedded server."""
    if settings.dagster_postgres_url:
        return settings.dagster_postgres_url.get_secret_value()
    return _url_if_running(settings.home, "dagster")


def running_application_database_url(settings: Settings) -> str | None:
    if settings.database_url:
        return settings.database_url.get_secret_value()
    return _url_if_running(settings.home, "application")


def _url_if_running(home: Path, database: str) -> str | None:
    server = EmbeddedPostgres(home / "postgres")
    return server.url(database) if server.is_running() else None


@cache
def _embedded(home: Path) -> EmbeddedPostgres:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    server = EmbeddedPostgres(home / "postgres")
    server.join()
    server.restart_when_gone()
    atexit.register(server.leave)
    return server
