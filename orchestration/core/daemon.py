"""Finds Dagster's database, to ask it whether the daemon is at work."""

from orchestration.health.daemon import Daemon, read_daemon
from orchestration.local.databases import running_dagster_database_url
from orchestration.settings import Settings
from orchestration.settings.files import environment


def find_daemon(settings: Settings) -> Daemon:
    if url := running_dagster_database_url(settings):
        return read_daemon(url)
    if environment().get("DAGSTER_HOME"):
        return Daemon("unknown", detail="DAGSTER_POSTGRES_URL is not set")
    return Daemon("down", detail="its embedded database is not running")
