"""Dagster's instance, and the storage class that `dagster.yaml` names."""

import sys
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from dagster import DagsterInstance
from dagster_postgres import DagsterPostgresStorage

from orchestration.audit.chain import ChainLink
from orchestration.database import Database
from orchestration.local.dagster_home import dagster_home
from orchestration.local.databases import dagster_database_url
from orchestration.settings import Settings, load_settings

HEAD_TAG = ".dagster/upkeep_audit_head"
_NEWEST_RUNS = 100
# Dagster makes the storage itself. Through its config, the URL would show in the UI.
_given: ContextVar[Settings | None] = ContextVar("settings", default=None)


class PostgresStorage(DagsterPostgresStorage):
    """dagster-postgres on DAGSTER_POSTGRES_URL in any spelling, or on the embedded server."""

    @classmethod
    def config_type(cls) -> Any:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "PostgresStorage":
        given = _given.get()
        url = _prepared_url(given) if given else _own_prepared_url()
        storage = cls(_for_psycopg2(url), should_autocreate_tables=False, inst_data=inst_data)
        if Path(sys.argv[0]).name == "dagster-daemon":
            # The daemon makes several queries a second, and would open a connection for each.
            for part in (storage.run_storage, storage.event_log_storage, storage.schedule_storage):
                part.optimize_for_webserver(statement_timeout=0, pool_recycle=3600, max_overflow=50)
        return storage


def _prepared_url(settings: Settings) -> str:
    url = dagster_database_url(settings)
    # Dagster creates its tables on first use, and two processes doing so at once collide.
    with Database(url) as database, database.transaction(lock_timeout="0") as tx:
        tx.lock("dagster-tables")
        DagsterPostgresStorage(_for_psycopg2(url))
    return url


@cache
def _own_prepared_url() -> str:
    """A code server makes a storage for each tick that needs one."""
    return _prepared_url(load_settings())


def _for_psycopg2(url: str) -> str:
    return url.replace("postgresql://", "postgresql+psycopg2://", 1)


def dagster_instance(settings: Settings) -> DagsterInstance:
    token = _given.set(settings)
    try:
        return DagsterInstance.from_config(str(dagster_home(settings)))
    finally:
        _given.reset(token)


def noted_heads(instance: DagsterInstance, everything: bool = True) -> list[ChainLink]:
    """The audit chain's heads, as all runs or the newest noted them in Dagster's own database."""
    if everything:
        return [
            ChainLink.parse(head)
            for _, heads in instance.get_run_tags([HEAD_TAG])
            for head in heads
        ]
    runs = instance.get_runs(limit=_NEWEST_RUNS)
    return [ChainLink.parse(run.tags[HEAD_TAG]) for run in runs if HEAD_TAG in run.tags]
