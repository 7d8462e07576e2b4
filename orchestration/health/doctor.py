"""Names each problem with its fix, and says what a first run would do. It changes nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import psycopg

from orchestration.common.errors import NotApplicableError, UpkeepError
from orchestration.common.redaction import describe
from orchestration.database import Database, Table
from orchestration.database.migrate import pending_migrations
from orchestration.database.problems import (
    Problem,
    table_problems,
)
from orchestration.delivery.webhooks.queue_table import dispatch_table
from orchestration.health.daemon import Daemon
from orchestration.health.delivery import channel_problems, order_findings, sweep_findings
from orchestration.health.privacy import privacy_findings
from orchestration.health.rules import meaning_findings, rule_findings
from orchestration.health.sweep_trial import sweep_trial
from orchestration.presets import all_rules
from orchestration.settings import Settings
from orchestration.settings.reference import REFERENCE


@dataclass(frozen=True)
class Note:
    area: str
    level: Literal["ok", "skipped", "info", "warning", "error"]
    text: str
    fix: str = ""
    grant: str = ""


def examine(database: Database, settings: Settings) -> list[Note]:
    notes = _notes("database", _database(database, settings))
    if all(note.level != "error" for note in notes):
        areas = {
            "retry_dispatches": chain(
                sweep_findings(database, settings), sweep_trial(database, settings)
            ),
            "reprocess_orders": order_findings(database, settings),
            **{job: rule_findings(database, settings, r) for job, r in all_rules(settings).items()},
            "meanings": meaning_findings(database, settings),
            "privacy": privacy_findings(database, settings),
        }
        for area, findings in areas.items():
            notes += _notes(area, findings)
    notes += _notes("channels", channel_problems(database, settings))
    if grants := dict.fromkeys(note.grant for note in notes if note.grant):
        notes.append(Note("grants", "info", "All that are missing:", "\n".join(grants)))
    return notes


def _notes(area: str, findings: Iterable[Problem | str]) -> list[Note]:
    notes = []
    try:
        for each in findings:
            if isinstance(each, Problem):
                notes.append(Note(area, each.severity, each.text, each.fix, each.grant))
            else:
                notes.append(Note(area, "info", each))
    except NotApplicableError as reason:
        return [Note(area, "skipped", str(reason))]
    except (UpkeepError, psycopg.Error) as error:
        notes.append(Note(area, "error", describe(error)))
    is_well = all(note.level == "info" for note in notes)
    return [Note(area, "ok", "fits"), *notes] if is_well else list(dict.fromkeys(notes))


def _database(database: Database, settings: Settings) -> Iterator[Problem]:
    with database.transaction() as tx:
        if pending := pending_migrations(tx):
            yield Problem(f"Migrations are pending: {', '.join(pending)}", "run: upkeep migrate")
            # The jobs' own statements cannot be planned yet, but the mapping can be checked.
            for name in REFERENCE:
                is_queue = name == "dispatch_errors"
                table = (
                    dispatch_table(tx, settings) if is_queue else Table.reference(settings, name)
                )
                if table.declared or table.exists(tx):
                    yield from table_problems(tx, table)


def daemon_note(daemon: Daemon, settings: Settings) -> Note:
    if daemon.state == "running":
        return Note("daemon", "ok", "Dagster's daemon is running")
    if daemon.state == "unknown":
        text = f"Whether Dagster's daemon runs is {daemon}"
        fix = "point DAGSTER_POSTGRES_URL at the database that the daemon uses"
    else:
        text = f"Dagster's daemon is {daemon}, so no job starts by itself"
        fix = "run: upkeep up"
    # While a database is still being fitted, nobody expects the daemon yet.
    return Note("daemon", "warning" if settings.live else "info", text, fix)
