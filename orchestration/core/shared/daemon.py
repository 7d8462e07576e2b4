"""Finds Dagster's database, to ask it whether the daemon is at work and gets work done."""

from contextlib import closing, suppress
from datetime import timedelta
from functools import partial

import psycopg

from orchestration.common.errors import NotApplicableError, UpkeepError
from orchestration.common.redaction import describe
from orchestration.core.session import Session
from orchestration.database import Database
from orchestration.delivery.webhooks import backlog
from orchestration.delivery.webhooks.source import Source
from orchestration.health.daemon import Daemon, read_daemon
from orchestration.health.stalls import Stall, StallFinder, daemon_stalls, words_of_error
from orchestration.local.databases import running_dagster_database_url
from orchestration.local.running import dagster_url_in_force
from orchestration.settings import Settings
from orchestration.settings.files import environment

_LOCATIONS = """{ workspaceOrError { ... on Workspace { locationEntries {
  locationOrLoadError { ... on PythonError { message cause { message cause { message } } } }
} } } }"""


def look_at_dagster(session: Session) -> tuple[Daemon, list[Stall]]:
    settings, stalls = session.settings, list[Stall]()
    if url := running_dagster_database_url(settings):
        try:
            with Database(url) as database, database.transaction(read_only=True) as tx:
                if (daemon := read_daemon(tx)).state == "running":
                    asking = partial(_load_error, settings), partial(_has_due_work, session)
                    stalls = StallFinder(tx, settings, *asking).find()
        except psycopg.Error as error:
            daemon = Daemon(
                "unknown", detail=f"Dagster's database cannot be read: {describe(error)}"
            )
    elif environment().get("DAGSTER_HOME"):
        daemon = Daemon("unknown", detail="DAGSTER_POSTGRES_URL is not set")
    else:
        daemon = Daemon("down", detail="its embedded database is not running")
    return daemon, daemon_stalls(daemon) + stalls


def _load_error(settings: Settings) -> str | None:
    """Dagster stores none, so its web server is asked."""
    from orchestration.common.http import Caller  # `status` seldom needs it, and should start fast

    url = f"{dagster_url_in_force(settings)}/graphql"
    with (
        suppress(UpkeepError, LookupError, TypeError),
        closing(Caller("Dagster", timedelta(seconds=5))) as dagster,
    ):
        answer = dagster.call("POST", url, json={"query": _LOCATIONS}).require_ok().json()
        for entry in answer["data"]["workspaceOrError"]["locationEntries"]:
            if error := entry["locationOrLoadError"]:
                return words_of_error(error)
    return None


def _has_due_work(session: Session, job: str) -> bool:
    from orchestration.delivery.messages import delivery

    settings = session.settings
    if not (settings.job(job).enabled and settings.is_live(job)):
        return False
    try:
        with session.reading() as tx:
            if job == "deliver_outbox":
                return delivery.has_work(tx, settings)
            if backlog.is_sweeping(tx):
                return False
            return backlog.sweeps_needed(tx, Source.find(tx, settings)) > 0
    except NotApplicableError:
        return False
    except (UpkeepError, psycopg.Error):  # what cannot be looked at does not count as empty
        return True
