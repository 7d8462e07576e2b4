"""The one runner: lists what is due, takes it batch by batch, and reports."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice

from orchestration.audit import Actor
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Database, Queries
from orchestration.database.problems import has_error, refuse_on_errors
from orchestration.errors import UpkeepError
from orchestration.retention.batch import ON_HOLD, Batcher, CrowdedError, Outcome
from orchestration.retention.decisions import open_decisions
from orchestration.retention.limits import paced, require_allowed_share
from orchestration.retention.own_references import kept_by, referred_to, referrers_first
from orchestration.retention.preflight import rule_problems
from orchestration.retention.rehearsal import copy_warnings, rehearse
from orchestration.retention.report import Report
from orchestration.retention.rule import Rule
from orchestration.retention.spool import Spool
from orchestration.settings import Settings

SQL = Queries(__file__)
_SECONDS_BEFORE_SECOND_TRY = 1
# A run of no more batches than this gains too little from further connections.
_SHORT_RUN = 10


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
        mask = mask_of(tx, settings, rule.table)
        if not has_error(problems):
            rule, data_map = rule.linked(tx), rule.graph(tx)
    if rule.destroys and not dry_run and not settings.is_live(rule.job):
        raise UpkeepError(settings.how_to_go_live(rule.job))
    refuse_on_errors(problems)
    report = Report(cutoff=min(until or now, now))
    batcher = Batcher(settings, rule, actor, report.cutoff, mask, data_map)
    with closing(Spool()) as due:
        held = _list_due(database, batcher, due, limit, report)
        report.add(batcher, Outcome(held=held))
        if dry_run:
            outcomes = rehearse(database, batcher, due, report)
        else:
            with database.transaction() as tx:
                refuse_on_errors(open_decisions(tx, settings, rule, due.size))
                require_allowed_share(tx, rule, due.size)
                report.notes += copy_warnings(tx, rule)
                batcher.record_left(tx, "held", held)
            outcomes = _take_all(database, batcher, due)
        with closing(outcomes):
            for outcome in outcomes:
                report.add(batcher, outcome)
                progress(report)
    return report


def _list_due(
    database: Database, batcher: Batcher, spool: Spool, limit: int | None, report: Report
) -> dict[str, str]:
    """One scan, so that the run needs no index. Return the rows that are due but on hold."""
    rule, settings, held = batcher.rule, batcher.settings, dict[str, str]()
    # With a rate, no batch holds more than a second's worth.
    size = min(settings.retention.batch_size, math.ceil(rule.options.rate or 2**31))
    when = {"cutoff": batcher.cutoff, "zone": settings.timezone}
    with database.transaction(read_only=True, cursor_tuple_fraction="1") as tx:
        later = referred_to(tx, batcher.data_map, rule, batcher.cutoff)
        blocked = kept_by(later, batcher.holds(tx)[1])
        spool.is_ordered = bool(later)

        def add(keys: Iterable[str]) -> None:
            free = [key for key in keys if key not in blocked]
            spool.add(free if limit is None else free[: limit - spool.size])

        for rows in tx.tuples_in_batches(rule.query(SQL.all_due), size, **when):
            report.due += len(rows)
            report.due_by_day.update(day for _, day in rows)
            if blocked:
                report.held_by_day.update(day for key, day in rows if key in blocked)
                held |= {key: ON_HOLD for key, _ in rows if key in blocked}
            add(key for key, _ in rows if key not in later)
    for keys in referrers_first(later, size):
        add(keys)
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
    settings, batches = batcher.settings.retention, paced(database, batcher.rule, due)
    crowded: list[list[str]] = []
    is_long = due.size > _SHORT_RUN * settings.batch_size
    if settings.concurrency > 1 and is_long and not due.is_ordered:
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
