"""Names each problem with its fix, and says what a first run would do. It writes nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import psycopg

from orchestration.audit import Actor
from orchestration.database import Database, Queries, Table
from orchestration.database.migrate import pending_migrations
from orchestration.database.problems import Problem, has_error, table_problems
from orchestration.dispatch.source import JOB
from orchestration.errors import NotApplicableError, UpkeepError
from orchestration.health.delivery import channel_problems, order_findings, sweep_findings
from orchestration.redaction import describe
from orchestration.retention.preflight import likely_refusals, rule_problems
from orchestration.retention.rule import Rule
from orchestration.retention.rules import all_rules
from orchestration.retention.runner import run_rule
from orchestration.settings import Settings
from orchestration.settings.reference import REFERENCE

SQL = Queries(__file__)


@dataclass(frozen=True)
class Note:
    area: str
    level: Literal["ok", "skipped", "info", "warning", "error"]
    text: str
    fix: str = ""


def examine(database: Database, settings: Settings) -> list[Note]:
    session = database.settings.settings | {"transaction_read_only": "on"}
    with Database(
        database.url, database.settings.model_copy(update={"settings": session})
    ) as only_read:
        notes = _notes("database", _database(only_read, settings))
        if all(note.level != "error" for note in notes):
            duties = {JOB: partial(sweep_findings, only_read, settings)}
            duties["reprocess_orders"] = partial(order_findings, only_read, settings)
            for job, rule in all_rules(settings).items():
                duties[job] = partial(_rule, only_read, settings, rule)
            for job, look in duties.items():
                notes += _notes(job, look())
        notes += _notes("channels", channel_problems(only_read, settings))
    return notes


def _notes(area: str, findings: Iterable[Problem | str]) -> list[Note]:
    notes = []
    try:
        for each in findings:
            if isinstance(each, Problem):
                notes.append(Note(area, each.severity, each.text, each.fix))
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
                table = Table.reference(settings, name)
                if table.declared or table.exists(tx):
                    yield from table_problems(tx, table)


def _rule(database: Database, settings: Settings, rule: Rule) -> Iterator[Problem | str]:
    with database.transaction() as tx:
        problems = rule_problems(tx, settings, rule)
    yield from problems
    if has_error(problems):
        return
    first = run_rule(database, settings, rule, Actor(rule.job), dry_run=True)
    with database.transaction() as tx:
        yield from likely_refusals(tx, settings, rule, first.ids)
        if settings.is_live(rule.job):
            return
        mails = f", with {first.mails.total()} mails" if first.mails else ""
        yield f"After its first run {first.done} rows would be {rule.action}{mails}."
        if rule.job == "expire_lead_protection" and not settings.retention.grace:
            unwarned = tx.value(SQL.unwarned.format(leads=rule.table.view()))
            yield f"{unwarned} leads would expire unwarned; retention.grace makes expiry wait."
        yield settings.how_to_go_live(rule.job)
