"""Runs a job in this process, as a real Dagster run that appears in the run history."""

import json
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import dagster as dg

from orchestration.defs import assemble
from orchestration.defs.failures import failure_reason
from orchestration.defs.operations import RESULT_KEY
from orchestration.errors import UsageError
from orchestration.settings import Settings
from orchestration.settings.values import suggestion


@dataclass(frozen=True)
class Ran:
    run_id: str
    error: str | None
    results: list[dict[str, Any]]  # one for each step that got as far as a summary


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
    job = assemble(settings).resolve_job_def(name)
    result = job.execute_in_process(
        {
            "ops": _op_config(job, options),
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        },
        instance=instance,
        partition_key=_partition(job, settings, day),
        # Without this the UI lists the run, but not on its job's page.
        tags={".dagster/repository": "__repository__@upkeep"},
        raise_on_error=False,
    )
    notes = instance.all_logs(result.run_id, of_type=dg.DagsterEventType.ENGINE_EVENT)
    metadata = [note.get_dagster_event().engine_event_data.metadata for note in notes]
    failures = result.get_step_failure_events()
    return Ran(
        result.run_id,
        None if result.success else next(map(failure_reason, failures), "the run failed"),
        [json.loads(str(each[RESULT_KEY].value)) for each in metadata if RESULT_KEY in each],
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
    last = settings.today() - timedelta(days=job.name == "report_compliance")
    if day and not settings.retention.first_day <= day <= last:
        raise UsageError(f"--partition must be from {settings.retention.first_day} to {last}")
    return str(day or last)
