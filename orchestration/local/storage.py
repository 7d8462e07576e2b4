"""Dagster's instance, and the storage class that `dagster.yaml` names."""

from contextvars import ContextVar
from pathlib import Path
from typing import Any

from dagster import DagsterInstance
from dagster_postgres import DagsterPostgresStorage

from orchestration.audit.chain import Link
from orchestration.database import Database
from orchestration.local.databases import dagster_database_url
from orchestration.local_files import write_file
from orchestration.settings import Settings, load_settings
from orchestration.settings.files import environment

HEAD_TAG = ".dagster/upkeep_audit_head"
_NEWEST_RUNS = 100
DAGSTER_YAML = Path(__file__).with_name("dagster.yaml")
WORKSPACE_YAML = Path(__file__).with_name("workspace.yaml")
# Dagster makes the storage itself. Through its config, the URL would show in the UI.
_given: ContextVar[Settings | None] = ContextVar("settings", default=None)


class PostgresStorage(DagsterPostgresStorage):
    """dagster-postgres on DAGSTER_POSTGRES_URL in any spelling, or on the embedded server."""

    @classmethod
    def config_type(cls) -> Any:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "PostgresStorage":
        url = dagster_database_url(_given.get() or load_settings())
        # Dagster creates its tables on first use, and two processes doing so at once collide.
        with Database(url) as database, database.transaction(lock_timeout="0") as tx:
            tx.lock("dagster-tables")
            return cls(
                url.replace("postgresql://", "postgresql+psycopg2://", 1), inst_data=inst_data
            )


def dagster_home(settings: Settings) -> Path:
    """The user's own DAGSTER_HOME, or one that is kept in step with this release."""
    if own := environment().get("DAGSTER_HOME"):
        return Path(own)
    home = settings.home / "dagster"
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.mkdir(exist_ok=True)
    write_file(home / "dagster.yaml", DAGSTER_YAML.read_bytes(), mode=0o644)
    return home


def dagster_instance(settings: Settings) -> DagsterInstance:
    token = _given.set(settings)
    try:
        return DagsterInstance.from_config(str(dagster_home(settings)))
    finally:
        _given.reset(token)


def noted_heads(instance: DagsterInstance, everything: bool = True) -> list[Link]:
    """The audit chain's heads, as all runs or the newest noted them in Dagster's own database."""
    if everything:
        return [
            Link.parse(head) for _, heads in instance.get_run_tags([HEAD_TAG]) for head in heads
        ]
    runs = instance.get_runs(limit=_NEWEST_RUNS)
    return [Link.parse(run.tags[HEAD_TAG]) for run in runs if HEAD_TAG in run.tags]
