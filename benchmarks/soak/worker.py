"""Does one duty again and again, as Dagster's runs would, until it is killed."""

import os
import sys
import time
from contextlib import suppress

import psycopg

from benchmarks.soak.bugs import BUGS
from orchestration.audit import Actor
from orchestration.audit.chain import seal
from orchestration.common.errors import UpkeepError
from orchestration.database import Database
from orchestration.delivery.messages.delivery import deliver
from orchestration.delivery.orders.backend import open_backend
from orchestration.delivery.orders.reprocessing import reprocess
from orchestration.delivery.webhooks.dead import settle
from orchestration.delivery.webhooks.fitting import checked_source
from orchestration.delivery.webhooks.sweep import sweep
from orchestration.local.databases import application_database
from orchestration.presets import all_rules
from orchestration.retention.runner import run_rule
from orchestration.settings import load_settings

_LONGEST_LIFE_SECONDS = 3600
# So that receivers can tell which worker sent a workflow start or a mail.
os.environ["UPKEEP_ORDER_RESTART_URL"] += f"/{os.getpid()}"
os.environ["UPKEEP_MAIL_FROM"] = f"{os.getpid()}@example.com"
settings = load_settings()


def actor(job: str) -> Actor:
    """The process id stands in for a run id, so that a lost sweep can be traced to a fault."""
    return Actor(job, str(os.getpid()))


def sweeps(database: Database) -> None:
    with database.transaction() as tx:
        source = checked_source(tx, settings)
    settle(database, source, actor("retry_dispatches"))
    sweep(database, source, actor("retry_dispatches"))


def orders(database: Database) -> None:
    with open_backend(database, settings, actor("reprocess_orders")) as backend:
        reprocess(backend)


def rules(database: Database) -> None:
    for job in ("expire_lead_protection", "pseudonymize_leads"):
        run_rule(database, settings, all_rules(settings)[job], actor(job))


def outbox(database: Database) -> None:
    deliver(database, settings, actor("deliver_outbox"))


if __name__ == "__main__":
    duty, *planted = sys.argv[1:]
    for bug in planted:
        BUGS[bug]()
    deadline = time.monotonic() + _LONGEST_LIFE_SECONDS
    while time.monotonic() < deadline:
        with (
            suppress(psycopg.OperationalError, UpkeepError),
            application_database(settings) as connected,
        ):
            globals()[duty](connected)
            seal(connected)
        time.sleep(0.5)
