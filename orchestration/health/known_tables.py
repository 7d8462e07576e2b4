"""Tells a table that has gone from one that the application never had.

A table that the settings name must exist in any case. These are the ones that are only assumed.
"""

from orchestration.database import Queries, Table, Transaction
from orchestration.database.problems import Problem
from orchestration.delivery.webhooks.queue_table import dispatch_table
from orchestration.delivery.webhooks.source import JOB as SWEEP
from orchestration.presets import all_rules
from orchestration.settings import Settings
from orchestration.settings.reference import REFERENCE

SQL = Queries(__file__, "known_tables.sql")


def remember_tables(tx: Transaction, settings: Settings) -> None:
    known = tx.column(SQL.known)
    new = [name for name in REFERENCE if name not in known]
    if found := [name for name in new if Table.reference(settings, name).exists(tx)]:
        tx.run(SQL.remember, names=found)


def lost_tables(tx: Transaction, settings: Settings, job: str) -> list[Problem]:
    missing = [
        name
        for name in _tables_of(tx, settings, job)
        if not (table := Table.reference(settings, name)).declared and not table.exists(tx)
    ]
    known = tx.column(SQL.known) if missing else []
    return [_problem(name, job) for name in missing if name in known]


def _tables_of(tx: Transaction, settings: Settings, job: str) -> list[str]:
    if not settings.job(job).enabled:
        return []
    if job == SWEEP:
        # Without its events, a sweep would send each row without its payload.
        table = dispatch_table(tx, settings)
        has_events = table.has("event_id") and not table.has("payload")
        return ["dispatch_errors", "events"] if has_events else ["dispatch_errors"]
    rule = all_rules(settings).get(job)
    return [name for name in REFERENCE if rule and rule.table.setting == f"tables.{name}"]


def _problem(name: str, job: str) -> Problem:
    if_gone = f"jobs.{job}.enabled = false"
    if name == "events":
        if_gone = 'absent = ["event_id"] in [tables.dispatch_errors]'
    return Problem(
        f"The table {name} was there before, and is gone",
        f"name it in tables.{name}.table if it was renamed, or else set {if_gone}",
    )
