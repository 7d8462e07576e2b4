"""The one runner: lists what is due, takes it batch by batch, and reports."""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from itertools import chain, islice

from orchestration.audit import Actor
from orchestration.database import Database, Queries
from orchestration.database.problems import refuse_on_errors
from orchestration.errors import UpkeepError
from orchestration.retention.batch import ON_HOLD, Batcher, CrowdedError, Outcome
from orchestration.retention.preflight import rule_problems
from orchestration.retention.rule import Rule
from orchestration.retention.spool import Spool
from orchestration.settings import Settings

SQL = Queries(__file__)
MOST_IDS = 1000
_SECONDS_BEFORE_SECOND_TRY = 1
# A run of no more batches than this gains too little from further connections.
_SHORT_RUN = 10


@dataclass
class Report:
    """What a run did, or in a dry run would do. The lists name the first `MOST_IDS` rows."""

    cutoff: datetime
    due: int = 0
    done: int = 0
    late: int = 0
    held: int = 0
    locked: int = 0
    refused: int = 0
    erased: int | None = None  # rows of waiting erasures, for the job that carries those out
    ids: list[str] = field(default_factory=list)
    waiting: dict[str, str] = field(default_factory=dict)  # why a row was held or locked
    refusals: dict[str, str] = field(default_factory=dict)
    mails: Counter[str] = field(default_factory=Counter)
    # By the day on which the rows fell due, in the configured time zone.
    due_by_day: Counter[date] = field(default_factory=Counter)
    done_by_day: Counter[date] = field(default_factory=Counter)
    held_by_day: Counter[date] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)  # what a reader of a dry run should know

    @property
    def counts(self) -> dict[str, int]:
        return {name: count for name, count in vars(self).items() if isinstance(count, int)}

    def add(self, rule: Rule, outcome: Outcome) -> None:
        self.done += len(outcome.done)
        self.done_by_day.update(row.due_on for row in outcome.done)
        self.late += sum(row.is_late for row in outcome.done)
        self.held += len(outcome.held)
        self.locked += len(outcome.locked)
        self.refused += len(outcome.refused)
        self.ids += [row.key for row in outcome.done[: MOST_IDS - len(self.ids)]]
        waiting = outcome.held | outcome.locked
        self.waiting.update(islice(waiting.items(), MOST_IDS - len(self.waiting)))
        self.refusals.update(islice(outcome.refused.items(), MOST_IDS - len(self.refusals)))
        if rule.mail:
            self.mails.update(map(rule.mail.recipient_id, outcome.done))


def run_rule(
    database: Database,
    settings: Settings,
    rule: Rule,
    actor: Actor,
    *,
    until: datetime | None = None,
    limit: int | None = None,
    dry_run: bool = False,
    progress: Callable[[Report], None] = lambda _: None,
) -> Report:
    """Take the rows that had fallen due by `until`, or by now if that is earlier."""
    with database.transaction(read_only=True) as tx:
        problems, now = rule_problems(tx, settings, rule), tx.now()
    if rule.destroys and not dry_run and not settings.is_live(rule.job):
        raise UpkeepError(settings.how_to_go_live(rule.job))
    refuse_on_errors(problems)
    report = Report(cutoff=min(until or now, now))
    batcher = Batcher(settings, rule, actor, report.cutoff)
    with closing(Spool()) as due:
        held = _list_due(database, batcher, due, limit, report)
        report.add(rule, Outcome(held=held))
        if dry_run:
            outcomes = (batcher.preview(database, keys) for keys in due)
        else:
            with database.transaction() as tx:
                batcher.record_left(tx, "held", held)
            outcomes = _take_all(database, batcher, due)
        with closing(outcomes):
            for outcome in outcomes:
                report.add(rule, outcome)
                progress(report)
    return report


def _list_due(
    database: Database, batcher: Batcher, spool: Spool, limit: int | None, report: Report
) -> dict[str, str]:
    query, size = batcher.rule.query(SQL.all_due), batcher.settings.retention.batch_size
    held = dict[str, str]()
    with database.transaction(read_only=True, cursor_tuple_fraction="1") as tx:
        _, blocked = batcher.holds_in_force(tx)
        for rows in tx.stream(query, size, cutoff=batcher.cutoff, zone=batcher.settings.timezone):
            report.due += len(rows)
            report.due_by_day.update(row.due_on for row in rows)
            report.held_by_day.update(row.due_on for row in rows if row.key in blocked)
            held |= {row.key: ON_HOLD for row in rows if row.key in blocked}
            free = [row.key for row in rows if row.key not in blocked]
            spool.add(free if limit is None else free[: limit - spool.size])
    return held


def _take_all(database: Database, batcher: Batcher, due: Spool) -> Generator[Outcome, None, None]:
    """Rows that are locked get a second try at the end, and only then count as locked."""
    with closing(Spool()) as locked:
        with closing(_first_try(database, batcher, due)) as outcomes:
            for outcome in outcomes:
                locked.add(list(outcome.locked))
                yield replace(outcome, locked={})
        if locked.size:
            time.sleep(_SECONDS_BEFORE_SECOND_TRY)
        for keys in locked:
            outcome = batcher.take(database, keys)
            with database.transaction() as tx:
                batcher.record_left(tx, "locked", outcome.locked)
            yield outcome


def _first_try(database: Database, batcher: Batcher, due: Spool) -> Generator[Outcome, None, None]:
    settings, batches = batcher.settings.retention, iter(due)
    crowded: list[list[str]] = []
    if settings.concurrency > 1 and due.size > _SHORT_RUN * settings.batch_size:
        crowded = yield from _side_by_side(database, batcher, batches)
    for keys in chain(crowded, batches):
        yield batcher.take(database, keys)


def _side_by_side(
    database: Database, batcher: Batcher, batches: Iterator[list[str]]
) -> Generator[Outcome, None, list[list[str]]]:
    """Take batches until some get in each other's way, and return those."""
    width, crowded = batcher.settings.retention.concurrency, []
    with ThreadPoolExecutor(width) as threads:
        started = (
            (keys, threads.submit(batcher.take, database, keys, alone=False)) for keys in batches
        )
        under_way = deque(islice(started, width))
        while under_way:
            keys, taking = under_way.popleft()
            try:
                yield taking.result()
            except CrowdedError:
                crowded.append(keys)
            if not crowded:
                under_way.extend(islice(started, 1))
    return crowded
