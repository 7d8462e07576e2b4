"""Runs a job in this process, as a real Dagster run that appears in the run history."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import dagster as dg

from orchestration.common.errors import UsageError
from orchestration.defs import assemble, preview, report
from orchestration.defs.alerts import failure_reason
from orchestration.defs.steps import RESULT_KEY
from orchestration.settings import Settings
from orchestration.settings.values import suggestion


@dataclass(frozen=True)
class Ran:
    run_id: str
    error: str | None
    results: list[Any]  # one for each step that got as far as a summary


def run_job(
    instance: dg.DagsterInstance,
    settings: Settings,
    name: str,
    day: date | None = None,
    **options: object,
) -> Ran:
    """`options` are fields of the job's config; those that are None or False are left out."""
    if name not in settings.job_names:
        raise UsageError(f"there is no job {name}; {suggestion(name, settings.job_names)}")
    if name == "resolve_dead_letters":
        raise UsageError("resolve dead letters with `upkeep dlq resolve`, or from the launchpad")
    definitions = assemble(settings)
    job = definitions.resolve_job_def(name)
    partition = _partition(job, settings, day)
    if options.get("dry_run") and partition and name != report.JOB:
        # A run of the rule's own job would count as an attempt at its asset and its checks.
        job = definitions.resolve_job_def(preview.JOB)
        options |= {"dry_run": None, "rule": name, "last_day": partition}
        partition = None
    result = job.execute_in_process(
        {
            "ops": _op_config(job, options),
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        },
        instance=instance,
        partition_key=partition,
        raise_on_error=False,
    )
    failures = result.get_step_failure_events()
    return Ran(
        result.run_id,
        None if result.success else next(map(failure_reason, failures), "the run failed"),
        [
            event.step_expectation_result_data.expectation_result.metadata[RESULT_KEY].value
            for event in result.all_events
            if event.is_expectation_result
        ],
    )


def _op_config(job: dg.JobDefinition, options: dict[str, object]) -> dict[str, object]:
    given = {name: value for name, value in options.items() if value}
    config: dict[str, object] = {}
    taken = {"operator"}
    for op in job.graph.iterate_op_defs():
        fields = getattr(op.config_schema.config_type, "fields", {})
        if fields:
            config[op.name] = {"config": {name: given[name] for name in given if name in fields}}
            taken |= set(fields)
    if unknown := sorted(set(given) - taken):
        raise UsageError(f"{job.name} takes no --{unknown[0].replace('_', '-')}")
    return config


def _partition(job: dg.JobDefinition, settings: Settings, day: date | None) -> str | None:
    if job.partitions_def is None:
        if day:
            raise UsageError(f"{job.name} has no partitions")
        return None
    last = settings.today() - timedelta(days=job.name == report.JOB)
    if day and not settings.retention.first_day <= day <= last:
        raise UsageError(f"--partition must be from {settings.retention.first_day} to {last}")
    return str(day or last)
