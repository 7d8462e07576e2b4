"""Names each misfit with its mend, and says what a first run would do. It writes nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import psycopg

from orchestration.audit import Origin
from orchestration.database import Database, Queries, Table, Transaction
from orchestration.database.fit import Misfit, table_misfits
from orchestration.database.migrate import pending_migrations
from orchestration.dispatch import backlog
from orchestration.dispatch.source import JOB, Source
from orchestration.errors import NotApplicableError, UpkeepError
from orchestration.orders.backend import open_backend
from orchestration.orders.reprocessing import reprocess
from orchestration.oversight.reachability import channel_misfits, order_misfits
from orchestration.redaction import describe
from orchestration.retention.preflight import likely_refusals, rule_misfits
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
    mend: str = ""


def examine(database: Database, settings: Settings) -> list[Note]:
    session = database.settings.settings | {"transaction_read_only": "on"}
    with Database(
        database.url, database.settings.model_copy(update={"settings": session})
    ) as only_read:
        notes = _notes("database", _database(only_read, settings))
        if all(note.level != "error" for note in notes):
            duties = {JOB: partial(_sweep, only_read, settings)}
            duties["reprocess_orders"] = partial(_orders, only_read, settings)
            for job, rule in all_rules(settings).items():
                duties[job] = partial(_rule, only_read, settings, rule)
            for job, look in duties.items():
                notes += _notes(job, look())
        notes += _notes("channels", channel_misfits(only_read, settings))
    return notes


def _notes(area: str, findings: Iterable[Misfit | str]) -> list[Note]:
    notes = []
    try:
        for each in findings:
            if isinstance(each, Misfit):
                notes.append(Note(area, each.severity, each.problem, each.mend))
            else:
                notes.append(Note(area, "info", each))
    except NotApplicableError as reason:
        return [Note(area, "skipped", str(reason))]
    except (UpkeepError, psycopg.Error) as error:
        notes.append(Note(area, "error", describe(error)))
    is_well = all(note.level == "info" for note in notes)
    return [Note(area, "ok", "fits"), *notes] if is_well else list(dict.fromkeys(notes))


def _database(database: Database, settings: Settings) -> Iterator[Misfit]:
    with database.transaction() as tx:
        if pending := pending_migrations(tx):
            yield Misfit(f"Migrations are pending: {', '.join(pending)}", "run: upkeep migrate")
            # The jobs' own statements cannot be planned yet, but the mapping can be checked.
            for name in REFERENCE:
                table = Table.reference(settings, name)
                if table.declared or table.exists(tx):
                    yield from table_misfits(tx, table)


def _sweep(database: Database, settings: Settings) -> Iterator[Misfit | str]:
    with database.transaction() as tx:
        source = Source.find(tx, settings)
        misfits = source.misfits(tx)
        yield from misfits
        if _has_error(misfits):
            return
        if others := backlog.retried_by_others(tx, source):
            problem = f"Something else retried {others} of these rows in the last day"
            yield Misfit(problem, "stop the old job first, or rows are sent twice", "warning")
        if not settings.is_live(JOB):
            yield _first_sweep(tx, source)
            yield settings.how_to_go_live(JOB)


def _first_sweep(tx: Transaction, source: Source) -> str:
    targets = backlog.preview(tx, source)
    due, stale, spent = (
        sum(getattr(t, name) for t in targets) for name in ("due", "stale", "spent")
    )
    text = f"Its first run would send {due} dispatches and make {spent} dead letters."
    if stale:
        text += f" {stale} of those to send are over a day old; dispatch.max_age holds them back."
    return text


def _orders(database: Database, settings: Settings) -> Iterator[Misfit | str]:
    job = "reprocess_orders"
    settings.require_enabled(job)
    origin = Origin(job)
    with open_backend(database, settings, origin) as backend:
        yield from order_misfits(backend)
        if not settings.is_live(job):
            results = Counter(each.result for each in reprocess(backend, dry_run=True))
            yield (
                f"Its first run would restart {results['restarted']} orders and move "
                f"{results['movedToDlq']} to the dead letter queue."
            )
            yield settings.how_to_go_live(job)


def _rule(database: Database, settings: Settings, rule: Rule) -> Iterator[Misfit | str]:
    with database.transaction() as tx:
        misfits = rule_misfits(tx, settings, rule)
    yield from misfits
    if _has_error(misfits):
        return
    first = run_rule(database, settings, rule, Origin(rule.job), dry_run=True)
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


def _has_error(misfits: Iterable[Misfit]) -> bool:
    return any(misfit.severity == "error" for misfit in misfits)
