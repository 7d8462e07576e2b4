"""The one runner: lists what is due, takes it batch by batch, and reports."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain, islice

from orchestration.audit import Actor
from orchestration.common.errors import UpkeepError
from orchestration.common.garbage import collecting_seldom
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Database
from orchestration.database.giving_way import patiently
from orchestration.database.problems import has_error, refuse_on_errors
from orchestration.retention.batch import ON_HOLD, Batcher, BatchOutcome, CrowdedError
from orchestration.retention.decisions import open_decisions
from orchestration.retention.limits import paced, require_allowed_share, with_rests
from orchestration.retention.listing import list_due
from orchestration.retention.preflight import rule_problems
from orchestration.retention.rehearsal import copy_warnings, rehearse
from orchestration.retention.report import RuleReport
from orchestration.retention.rule import Rule
from orchestration.retention.spool import Batch, Spool
from orchestration.settings import Settings

_SECONDS_BEFORE_SECOND_TRY = 1
# A run of no more batches than this is over before it could be felt, or gain from connections.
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
    progress: Callable[[RuleReport], None] = lambda _: None,
) -> RuleReport:
    """Take the rows that had fallen due by `until`, or by now if that is earlier."""
    with database.transaction(read_only=True, lock_timeout="0") as tx:
        problems, now = patiently(partial(rule_problems, tx, settings, rule)), tx.now()
        mask = mask_of(tx, settings, rule.table)
        if not has_error(problems):
            rule, data_map = rule.linked(tx), rule.graph(tx)
    if rule.destroys and not dry_run and not settings.is_live(rule.job):
        raise UpkeepError(settings.how_to_go_live(rule.job))
    refuse_on_errors(problems)
    report = RuleReport(cutoff=min(until or now, now))
    batcher = Batcher(settings, rule, actor, report.cutoff, mask, data_map)
    with collecting_seldom(), closing(Spool()) as due:
        listed = patiently(partial(list_due, database, batcher, due, limit))
        report.due, report.due_by_day = listed.due_by_day.total(), listed.due_by_day
        report.held_by_day.update(listed.held.values())
        held = dict.fromkeys(listed.held, ON_HOLD)
        report.add(batcher, BatchOutcome(held=held))
        if dry_run:
            outcomes = rehearse(database, batcher, due, report)
        else:
            with database.transaction(read_only=True, lock_timeout="0") as tx:
                refuse_on_errors(open_decisions(tx, settings, rule, due.size))
                require_allowed_share(tx, rule, due.size)
                report.notes += copy_warnings(tx, rule)
            with database.transaction() as tx:
                batcher.record_left(tx, "held", held)
            outcomes = _take_all(database, batcher, due)
        with closing(outcomes):
            for outcome in outcomes:
                report.add(batcher, outcome)
                progress(report)
    return report


def _take_all(
    database: Database, batcher: Batcher, due: Spool
) -> Generator[BatchOutcome, None, None]:
    """Rows that are locked get a second try at the end, and only then count as locked."""
    with closing(Spool()) as locked:
        with closing(_first_try(database, batcher, due)) as outcomes:
            for outcome in outcomes:
                locked.add(Batch(list(outcome.locked)))
                yield replace(outcome, locked={})
        if locked.size:
            time.sleep(_SECONDS_BEFORE_SECOND_TRY)
        for batch in locked:
            outcome = batcher.take(database, batch)
            with database.transaction() as tx:
                batcher.record_left(tx, "locked", outcome.locked)
            yield outcome


def _first_try(
    database: Database, batcher: Batcher, due: Spool
) -> Generator[BatchOutcome, None, None]:
    settings, batches = batcher.settings.retention, paced(database, batcher.rule, due)
    crowded: list[Batch] = []
    is_long = due.size > _SHORT_RUN * settings.batch_size
    if is_long and settings.pace == "gentle":
        batches = with_rests(batches)
    elif is_long and settings.concurrency > 1 and not due.is_ordered:
        crowded = yield from _side_by_side(database, batcher, batches)
    for batch in chain(crowded, batches):
        yield batcher.take(database, batch)


def _side_by_side(
    database: Database, batcher: Batcher, batches: Iterator[Batch]
) -> Generator[BatchOutcome, None, list[Batch]]:
    """Take batches until some get in each other's way, and return those."""
    width, crowded = batcher.settings.retention.concurrency, []
    with ThreadPoolExecutor(width) as threads:
        started = (
            (batch, threads.submit(batcher.take, database, batch, alone=False)) for batch in batches
        )
        under_way = deque(islice(started, width))
        while under_way:
            batch, taking = under_way.popleft()
            try:
                yield taking.result()
            except CrowdedError:
                crowded.append(batch)
            if not crowded:
                under_way.extend(islice(started, 1))
    return crowded
