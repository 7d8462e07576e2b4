"""What every step does around its work: open the core, record the run, show the result."""

import traceback
import warnings
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import dagster as dg

from orchestration.audit import Actor
from orchestration.common.errors import NotApplicableError, UpkeepError
from orchestration.common.redaction import describe, one_line
from orchestration.core import Upkeep
from orchestration.defs.conventions import DRY_RUN_TAG, IDLE_TAG, RESULT_TAG
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.summary import Summary
from orchestration.local.storage import HEAD_TAG
from orchestration.settings import Settings
from orchestration.settings.jobs import JOB_TAG, OPERATOR_TAG

RESULT_KEY = "as_json"
_LONGEST_TAG = 400

Result = TypeVar("Result")

Context = dg.OpExecutionContext | dg.AssetExecutionContext | dg.AssetCheckExecutionContext
StepEvents = Iterator[dg.ExpectationResult | dg.AssetObservation | dg.Output[None]]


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
    if is_whole_job:
        _tag_afresh(context, job, dry_run)
    try:
        summary = without_data_in_errors(
            lambda: _work(resource, context, job, operator, work, dry_run, is_whole_job)
        )
    except dg.Failure as failure:
        if is_whole_job:
            tag_result(context.instance, context.run, f"Failed: {failure.description}")
        raise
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
) -> StepEvents:
    """A job's only step. The counts also go to the asset named by `observes`, which plots them."""

    def observed(upkeep: Upkeep) -> Summary:
        summary = work(upkeep)
        if observes and not dry_run:
            context.log_event(dg.AssetObservation(observes, summary.line, summary.metadata))
        return summary

    yield from run_step(context, resource, job, observed, operator=operator, dry_run=dry_run)
    yield dg.Output(None)


def tag_result(
    instance: dg.DagsterInstance, run: dg.DagsterRun, line: str, *, is_idle: bool = False
) -> None:
    idle = {IDLE_TAG: "true"} if is_idle else {}
    instance.add_run_tags(run.run_id, {RESULT_TAG: one_line(line)[:_LONGEST_TAG], **idle})


def add_to_result(context: Context, words: str) -> None:
    if result := _result_so_far(context):
        line = result.removesuffix(".")[: _LONGEST_TAG - len(words) - 2]
        tag_result(context.instance, context.run, f"{line}. {words}")


def repeat_result(context: Context) -> None:
    """A run's page opens at the end of its log, where checks would have pushed the result away."""
    if result := _result_so_far(context):
        context.log.info(f"Result: {result}")


def _result_so_far(context: Context) -> str | None:
    """The context's own copy of the run has only the tags that it began with."""
    run = context.instance.get_run_by_id(context.run.run_id)
    return run.tags.get(RESULT_TAG) if run else None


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
    job: str,
    operator: str,
    work: Callable[[Upkeep], Summary],
    dry_run: bool,
    is_whole_job: bool,
) -> Summary:
    resource.settings.require_enabled(job)
    declared = Actor(job, context.run.run_id, _operator(context.run, operator))
    with resource.open(declared, context.instance) as opened:
        upkeep = opened.acting_as(actor := _authenticated(opened, context))
        person = _person(actor)
        if is_whole_job and person:
            context.instance.add_run_tags(context.run.run_id, {OPERATOR_TAG: person})
        upkeep.jobs.runs.require_tables(actor.job, dry_run=dry_run)
        summary = work(upkeep)
        if person:
            summary = replace(summary, details={**summary.details, "operator": person})
        if dry_run:
            return summary
        if is_whole_job:
            upkeep.jobs.runs.record(
                summary.counts,
                summary.in_force,
                succeeded=not summary.failure,
                caught_up=summary.caught_up,
            )
        head = str(upkeep.jobs.runs.audit_head())
    context.instance.add_run_tags(context.run.run_id, {HEAD_TAG: head})
    return replace(summary, details={**summary.details, "audit_head": head})


def _result(
    context: Context, settings: Settings, summary: Summary, is_whole_job: bool
) -> dg.ExpectationResult:
    """The one event that any step may emit with metadata, and that touches no asset."""
    context.log.info(summary.log_prefix + summary.line)
    if is_whole_job:
        tag_result(context.instance, context.run, summary.line, is_idle=summary.idle)
    # The page folds a long event, so zeros would hide what matters.
    shown = {name: value for name, value in summary.metadata.items() if value != 0}
    rest = _where_all_ids_are(settings, context.run, summary)
    metadata = {k: dg.MetadataValue.url(v) if "://" in v else v for k, v in rest.items()} | shown
    metadata |= console_link(settings, "/audit", run=context.run.run_id)
    metadata[RESULT_KEY] = dg.MetadataValue.json(summary.as_json | rest)
    # ExpectationResult stays until Dagster 2.0, and Dagster's minor version is pinned.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return dg.ExpectationResult(not summary.failure, "result", summary.line, metadata)


def _where_all_ids_are(settings: Settings, run: dg.DagsterRun, summary: Summary) -> dict[str, str]:
    if not ("audit_head" in summary.details and summary.shows_part):  # a dry run has no records
        return {}
    link = settings.console.link("/audit", run=run.run_id)
    return {"all_ids": link or f"upkeep audit show --run {run.run_id}"}


def _tag_afresh(context: Context, job: str, dry_run: bool) -> None:
    """A run that repeats another begins with that one's tags."""
    blank = {DRY_RUN_TAG: "false", IDLE_TAG: "false", RESULT_TAG: "none", OPERATOR_TAG: "unnamed"}
    tags = {JOB_TAG: job} | {tag: value for tag, value in blank.items() if tag in context.run.tags}
    if dry_run:
        tags[DRY_RUN_TAG] = "true"
    if tags.items() - context.run.tags.items():
        context.instance.add_run_tags(context.run.run_id, tags)


def is_launched_by_dagster(run: dg.DagsterRun) -> bool:
    return "dagster/schedule_name" in run.tags or "dagster/sensor_name" in run.tags


def _operator(run: dg.DagsterRun, declared: str) -> str | None:
    """A name in the config of one step stands for the whole run."""
    steps: Any = run.run_config.get("ops") or {}
    others = ((step.get("config") or {}).get("operator") for step in steps.values() if step)
    declared = declared or next(filter(None, others), "")
    return one_line(declared).strip()[:200] or (None if is_launched_by_dagster(run) else "unnamed")


def _authenticated(upkeep: Upkeep, context: Context) -> Actor:
    """The name of whoever signed in to launch the run wins over a name in its config."""
    run = context.run
    login = upkeep.jobs.runs.launcher_of(run.run_id)
    # A run that repeats one of a backfill has that backfill's tag too.
    if not (login or run.parent_run_id) and (backfill_id := run.tags.get("dagster/backfill")):
        backfill = context.instance.get_backfill(backfill_id)
        if backfill and not backfill.backfill_end_timestamp:
            login = upkeep.jobs.runs.launcher_of(backfill_id)
    return replace(upkeep.actor, operator=login.name, launched_by=login) if login else upkeep.actor


def _person(actor: Actor) -> str | None:
    if actor.operator in (None, "unnamed"):
        return actor.operator
    return f"{actor.operator} ({'signed in' if actor.launched_by else 'self-declared'})"
