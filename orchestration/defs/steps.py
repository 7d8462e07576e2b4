"""What every step does around its work: open the core, record the run, show the result."""

import traceback
import warnings
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import TypeVar

import dagster as dg

from orchestration.audit import Actor
from orchestration.core import Upkeep
from orchestration.defs.conventions import DRY_RUN_TAG, IDLE_TAG, JOB_TAG, RESULT_TAG
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.summary import Summary
from orchestration.errors import NotApplicableError, UpkeepError
from orchestration.local.storage import HEAD_TAG
from orchestration.redaction import describe, one_line
from orchestration.settings import Settings

RESULT_KEY = "as_json"

Result = TypeVar("Result")

Context = dg.OpExecutionContext | dg.AssetExecutionContext | dg.AssetCheckExecutionContext
Events = Iterator[dg.ExpectationResult | dg.AssetObservation | dg.Output[None]]


def run_step(
    context: Context,
    resource: UpkeepResource,
    job: str,
    work: Callable[[Upkeep], Summary],
    *,
    operator: str = "",
    dry_run: bool = False,
    is_whole_job: bool = True,
) -> Generator[dg.ExpectationResult, None, Summary | None]:
    """Yield the result for the run's page, and return it; None if the job does not apply."""
    actor = Actor(job, context.run.run_id, _operator(context.run, operator))
    if is_whole_job:
        _tag_afresh(context, job, dry_run)
    try:
        summary = without_data_in_errors(
            lambda: _work(resource, context, actor, work, dry_run, is_whole_job)
        )
    except NotApplicableError as reason:
        skipped = Summary(f"Skipped: {reason}.", details={"skipped": str(reason)}, idle=True)
        yield _result(context, resource.settings, skipped, is_whole_job)
        return None
    yield _result(context, resource.settings, summary, is_whole_job)
    if summary.failure:
        raise dg.Failure(summary.failure, allow_retries=False)
    return summary


def run_op(
    context: dg.OpExecutionContext,
    resource: UpkeepResource,
    job: str,
    work: Callable[[Upkeep], Summary],
    *,
    operator: str = "",
    dry_run: bool = False,
    observes: dg.AssetKey | None = None,
) -> Events:
    """A job's only step. Its counts also go to the asset that it `observes`, which plots them."""

    def observed(upkeep: Upkeep) -> Summary:
        summary = work(upkeep)
        if observes and not dry_run:
            context.log_event(dg.AssetObservation(observes, summary.line, summary.metadata))
        return summary

    yield from run_step(context, resource, job, observed, operator=operator, dry_run=dry_run)
    yield dg.Output(None)


def repeat_result(context: Context) -> None:
    """A run's page opens at the end of its log, where checks would have pushed the result away."""
    run = context.instance.get_run_by_id(context.run.run_id)
    if run and RESULT_TAG in run.tags:
        context.log.info(f"Result: {run.tags[RESULT_TAG]}")


def console_link(settings: Settings, page: str, **filters: str) -> dict[str, dg.UrlMetadataValue]:
    """As metadata; none while the console's address is unknown."""
    link = settings.console.link(page, **filters)
    return {"console": dg.MetadataValue.url(link)} if link else {}


def without_data_in_errors(call: Callable[[], Result]) -> Result:
    """Dagster stores an error's text and its causes, and a library's may quote data."""
    try:
        return call()
    except NotApplicableError:
        raise
    except UpkeepError as error:
        failure = dg.Failure(str(error))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        where = "\n".join(f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames)
        failure = dg.Failure(describe(error), {"where": where})
    # Raised out here, it has no original error attached.
    raise failure


def _work(
    resource: UpkeepResource,
    context: Context,
    actor: Actor,
    work: Callable[[Upkeep], Summary],
    dry_run: bool,
    is_whole_job: bool,
) -> Summary:
    resource.settings.require_enabled(actor.job)
    with resource.open(actor, context.instance) as upkeep:
        upkeep.health.require_tables(actor.job, dry_run=dry_run)
        summary = work(upkeep)
        if dry_run:
            return summary
        if is_whole_job:
            upkeep.runs.record(
                summary.counts,
                summary.in_force,
                succeeded=not summary.failure,
                caught_up=summary.caught_up,
            )
        head = str(upkeep.runs.audit_head())
    context.instance.add_run_tags(context.run.run_id, {HEAD_TAG: head})
    return replace(summary, details={**summary.details, "audit_head": head})


def _result(
    context: Context, settings: Settings, summary: Summary, is_whole_job: bool
) -> dg.ExpectationResult:
    """The one event that any step may emit with metadata, and that touches no asset."""
    context.log.info(summary.log_prefix + summary.line)
    if is_whole_job:
        idle = {IDLE_TAG: "true"} if summary.idle else {}
        context.instance.add_run_tags(context.run.run_id, {RESULT_TAG: summary.line[:200], **idle})
    # The page folds a long event, so zeros would hide what matters.
    metadata = {name: value for name, value in summary.metadata.items() if value != 0}
    metadata |= console_link(settings, "/audit", run=context.run.run_id)
    metadata[RESULT_KEY] = dg.MetadataValue.json(summary.as_json)
    # It stays until Dagster 2.0, and the minor version is pinned.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return dg.ExpectationResult(not summary.failure, "result", summary.line, metadata)


def _tag_afresh(context: Context, job: str, dry_run: bool) -> None:
    """A run that repeats another begins with that one's tags."""
    blank = {DRY_RUN_TAG: "false", IDLE_TAG: "false", RESULT_TAG: "none"}
    tags = {JOB_TAG: job} | {tag: value for tag, value in blank.items() if tag in context.run.tags}
    if dry_run:
        tags[DRY_RUN_TAG] = "true"
    if tags.items() - context.run.tags.items():
        context.instance.add_run_tags(context.run.run_id, tags)


def is_launched_by_dagster(run: dg.DagsterRun) -> bool:
    return "dagster/schedule_name" in run.tags or "dagster/sensor_name" in run.tags


def _operator(run: dg.DagsterRun, declared: str) -> str | None:
    return one_line(declared).strip()[:200] or (None if is_launched_by_dagster(run) else "unnamed")
