"""The same sweep behind a sensor and a job that are left at Dagster's defaults."""

import dagster as dg

from orchestration.audit import Actor
from orchestration.delivery.webhooks import backlog
from orchestration.delivery.webhooks.fitting import checked_source
from orchestration.delivery.webhooks.source import Source
from orchestration.delivery.webhooks.sweep import sweep
from orchestration.local.databases import application_database
from orchestration.settings import load_settings

settings = load_settings()


@dg.op
def send() -> None:
    with application_database(settings) as database:
        with database.transaction() as tx:
            source = checked_source(tx, settings)
        sweep(database, source, Actor("retry_dispatches"))


@dg.job
def retry() -> None:
    send()


@dg.sensor(job=retry, default_status=dg.DefaultSensorStatus.RUNNING)
def due() -> dg.RunRequest | None:
    with application_database(settings) as database, database.transaction() as tx:
        return dg.RunRequest() if backlog.sweeps_needed(tx, Source.find(tx, settings)) else None


defs = dg.Definitions(jobs=[retry], sensors=[due])
