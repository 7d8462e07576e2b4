"""What every op does around its duty: connect, keep errors clean, record, seal, and show."""

import json
import traceback
from collections.abc import Callable
from typing import Any

import dagster as dg
from dagster._core.events import EngineEventData

from orchestration.audit import Actor
from orchestration.audit.chain import seal
from orchestration.database import Database
from orchestration.database.migrate import require_migrated
from orchestration.defs.conventions import DRY_RUN_TAG, IDLE_TAG, JOB_TAG
from orchestration.defs.summary import Summary
from orchestration.errors import NotApplicableError, UpkeepError
from orchestration.history.runs import record_run
from orchestration.local.databases import application_database
from orchestration.local.storage import HEAD_TAG
from orchestration.redaction import describe, one_line
from orchestration.settings import Settings

RESULT_KEY = "as_json"

Context = dg.OpExecutionContext | dg.AssetExecutionContext | dg.AssetCheckExecutionContext


def perform(
    context: Context,
    settings: Settings,
    job: str,
    duty: Callable[[Database, Actor], Summary],
    *,
    operator: str = "",
    dry_run: bool = False,
    is_whole_job: bool = True,
) -> dict[str, Any] | None:
    """Return the metadata of what was done; None after a dry run or a skip."""
    run = context.run
    actor = Actor(job, run.run_id, _operator(run, operator))
    if is_whole_job:
        _tag_afresh(context, job, dry_run)
    try:
        with application_database(settings) as database:
            settings.require_enabled(job)
            with database.transaction(read_only=True) as tx:
                require_migrated(tx)
            summary = duty(database, actor)
            if is_whole_job and not dry_run:
                with database.transaction() as tx:
                    counts, in_force, well = summary.counts, summary.in_force, not summary.failure
                    record_run(tx, settings, actor, counts, in_force, succeeded=well)
            head = {} if dry_run else {"audit_head": str(seal(database))}
    except NotApplicableError as reason:
        _show(context, Summary(f"Skipped: {reason}.", details={"skipped": str(reason)}), {})
        context.instance.add_run_tags(run.run_id, {IDLE_TAG: str(is_whole_job).lower()})
        return None
    except Exception as error:
        failure = _failure(error)
    else:
        _show(context, summary, head)
        if head:
            idle = {IDLE_TAG: "true"} if summary.idle and is_whole_job else {}
            context.instance.add_run_tags(run.run_id, {HEAD_TAG: head["audit_head"], **idle})
        if not summary.failure:
            return None if dry_run else summary.metadata | head
        failure = dg.Failure(summary.failure, allow_retries=False)
    # Raised out here, it has no original error attached for Dagster to store.
    raise failure


def _tag_afresh(context: Context, job: str, dry_run: bool) -> None:
    """A run that repeats another begins with that one's tags."""
    tags = {JOB_TAG: job} | {
        tag: "false" for tag in (DRY_RUN_TAG, IDLE_TAG) if tag in context.run.tags
    }
    if dry_run:
        tags[DRY_RUN_TAG] = "true"
    if tags.items() - context.run.tags.items():
        context.instance.add_run_tags(context.run.run_id, tags)


def _operator(run: dg.DagsterRun, declared: str) -> str | None:
    is_automatic = "dagster/schedule_name" in run.tags or "dagster/sensor_name" in run.tags
    return one_line(declared).strip()[:200] or (None if is_automatic else "unnamed")


def _show(context: Context, summary: Summary, head: dict[str, str]) -> None:
    result = {"summary": summary.line, **summary.counts, **summary.details, **summary.tables}
    # As text, because Dagster sorts the keys of JSON metadata and so the tables' columns.
    metadata = summary.metadata | head | {RESULT_KEY: json.dumps(result | head)}
    context.log.info(summary.line)
    context.instance.report_engine_event("Result", context.run, EngineEventData(metadata))


def _failure(error: Exception) -> dg.Failure:
    if isinstance(error, UpkeepError):
        return dg.Failure(str(error))
    frames = traceback.extract_tb(error.__traceback__)
    where = "\n".join(f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames)
    return dg.Failure(describe(error), {"where": where})
