"""A dry run: the real change on the first batch, rolled back, and a look at the rest."""

from collections.abc import Generator
from functools import partial
from itertools import islice
from zoneinfo import ZoneInfo

from orchestration.common.errors import UpkeepError
from orchestration.common.wording import counted, listed
from orchestration.database import Database, Queries, Transaction
from orchestration.database.giving_way import patiently
from orchestration.retention.batch import Batcher, BatchOutcome
from orchestration.retention.decisions import open_decisions
from orchestration.retention.limits import replica_lag, require_allowed_share, rows_in_table
from orchestration.retention.report import RuleReport
from orchestration.retention.rule import Rule
from orchestration.retention.side_effects import (
    unlisted_copies,
    writes_by_triggers,
)
from orchestration.retention.spool import Spool

SQL = Queries(__file__)


def rehearse(
    database: Database, batcher: Batcher, due: Spool, report: RuleReport
) -> Generator[BatchOutcome, None, None]:
    """Adds to the report's notes what a person should know before the real run."""
    rule, batches = batcher.rule, iter(due)
    with database.transaction(read_only=True) as tx:
        report.notes.append(_extent(tx, batcher, report))
        report.notes += _rows_without_time(tx, rule, report) + _obstacles(tx, batcher, due.size)
        reached = {write.table.label for write in writes_by_triggers(tx, rule)}
        warnings = copy_warnings(tx, rule)
    for batch in islice(batches, 1):
        outcome, written = patiently(partial(batcher.try_out, database, batch))
        reached |= {*written} - {change.table.label for change in rule.changes}
        report.notes.append(
            f"The change was tried on {counted(len(batch.keys), 'row')}, and undone."
        )
        report.copies = list(dict.fromkeys(outcome.copies))
        report.notes += [f"A real run would be refused: {cause}." for cause in report.copies]
        yield outcome
    if reached:
        report.notes.append(f"Triggers carry the change on to {listed(sorted(reached), 50)}.")
    report.notes += warnings
    for batch in batches:
        yield batcher.preview(database, batch)


def copy_warnings(tx: Transaction, rule: Rule) -> list[str]:
    return [
        f"A trigger adds rows to {table}, which may be copies of what is removed. "
        f"To clean it too, list it in [[{rule.table.setting}.related]]."
        for table in unlisted_copies(tx, rule)
    ]


def _extent(tx: Transaction, batcher: Batcher, report: RuleReport) -> str:
    rule, total = batcher.rule, rows_in_table(tx, batcher.rule)
    cutoff = tx.value(rule.query(SQL.due_before), cutoff=report.cutoff)
    local = cutoff.astimezone(ZoneInfo(batcher.settings.timezone))
    return (
        f"Times before {local:%Y-%m-%d %H:%M %Z} are old enough. Due: {report.due:,} of "
        f"{counted(total, 'row')} in {rule.table.label} ({report.due / (total or 1):.1%})."
    )


def _rows_without_time(tx: Transaction, rule: Rule, report: RuleReport) -> list[str]:
    rows = tx.value(rule.query(SQL.without_time), cutoff=report.cutoff)
    cause = "their time is NULL or a placeholder such as 1970-01-01"
    return [f"Never due, because {cause}: {counted(rows, 'row')}."] if rows else []


def _obstacles(tx: Transaction, batcher: Batcher, rows: int) -> list[str]:
    rule = batcher.rule
    problems = open_decisions(tx, batcher.settings, rule, rows)
    causes = [str(problem) for problem in problems if problem.severity == "error"]
    try:
        require_allowed_share(tx, rule, rows)
        if rule.options.max_replica_lag:
            replica_lag(tx)
    except UpkeepError as error:
        causes.append(str(error))
    return [f"A real run would be refused: {cause}." for cause in causes]
