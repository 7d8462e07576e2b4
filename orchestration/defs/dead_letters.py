"""The job `resolve_dead_letters`, and the asset that shows the open entries."""

import hashlib
from datetime import timedelta
from functools import partial
from typing import Literal

import dagster as dg
from pydantic import Field

from orchestration.common.errors import UsageError
from orchestration.common.wording import counted
from orchestration.core import Upkeep
from orchestration.core.dead_letters import Resolved, Selection
from orchestration.defs.conventions import POSTGRES, job_options
from orchestration.defs.keys import asset_key, asset_options
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.sensors import Tick, database_sensor
from orchestration.defs.steps import StepEvents, run_op
from orchestration.defs.summary import Summary, table
from orchestration.delivery.dead_letters.entries import reference
from orchestration.delivery.dead_letters.listing import Filter
from orchestration.delivery.dead_letters.resolution import Resolution
from orchestration.settings import Settings

JOB = "resolve_dead_letters"
_MOST_IDS = 20


class ResolveOptions(dg.Config):
    resolution: Resolution = Field(description="manual_retry, cancelled or escalated.")
    operator: str = Field(description="Your name, for the entry's history and the audit trail.")
    notes: str = Field("", description="Why. Dagster stores this. No customer reads it.")
    customer_reason: str = Field("", description="What a cancelled order's customer reads.")
    ids: list[str] = Field([], description="Entries such as DL-17, order:17 or dispatch:17.")
    kind: Literal["any", "dispatch", "order", "outbox"] = Field(
        "any", description="Instead of ids: all open entries of this kind."
    )
    target: str = Field("", description="Instead of ids: all open entries for this target.")
    cause: str = Field("", description="Instead of ids: all open entries with this cause.")
    older_than_hours: float = Field(
        0.0, ge=0, le=1e6, description="Instead of ids: all entries open for this long."
    )
    everything: bool = Field(False, description="Instead of ids: all open entries.")
    dry_run: bool = Field(False, description="List the entries, and change nothing.")


def definitions(settings: Settings) -> dg.Definitions:
    queue = dg.AssetSpec(
        **asset_options(
            settings,
            "dead_letters",
            "dispatches",
            deps=["dispatch_errors", "reprocessed_orders", "outbox"],
        ),
        description=(
            "Dispatches, orders and messages that would not go through. The latest observation "
            f"lists the open entries by cause; resolve them with the job `{JOB}`."
        ),
        kinds=POSTGRES,
    )

    @dg.op(
        out=dg.Out(dg.Nothing), description="Retries, cancels or escalates the chosen dead letters."
    )
    def carry_out_resolution(
        context: dg.OpExecutionContext, config: ResolveOptions, upkeep: UpkeepResource
    ) -> StepEvents:
        work = partial(_resolve, config)
        yield from run_op(
            context, upkeep, JOB, work, operator=config.operator, dry_run=config.dry_run
        )

    @dg.job(**job_options(JOB, "Resolves dead letters, one or many. Launch it from the launchpad."))
    def job() -> None:
        carry_out_resolution()

    about = "Shows the open dead letters on their asset whenever they change. It launches nothing."
    sensor = database_sensor(
        settings,
        "dead_letters_changed",
        about,
        _observe,
        active_with="check_compliance",
        seconds=10,
    )
    return dg.Definitions(assets=[queue], jobs=[job], sensors=[sensor])


def _resolve(given: ResolveOptions, upkeep: Upkeep) -> Summary:
    wanted = Filter(
        kind=None if given.kind == "any" else given.kind,
        target=given.target or None,
        cause=given.cause or None,
        older_than=timedelta(hours=given.older_than_hours) or None,
    )
    entries = upkeep.dead_letters.select(Selection(given.ids, wanted, given.everything))
    if given.dry_run:
        rows = [
            {"id": each.reference, "kind": each.kind, "target": each.target, "cause": each.cause}
            for each in entries
        ]
        line = f"Dry run: would resolve {counted(len(entries), 'dead letter')}."
        return Summary(line, tables={"entries": rows})
    if not given.operator.strip():
        raise UsageError("say who resolves it, as `operator`")
    outcomes = upkeep.dead_letters.resolve(
        entries, given.resolution, given.notes, given.customer_reason
    )
    done = Resolved.of(outcomes)
    failures = [{"id": entry, "error": error} for entry, error in done.failed.items()]
    unresolved = counted(len(failures), "dead letter")
    return Summary(
        f"Resolved {counted(len(done.resolved), 'dead letter')} as {given.resolution}."
        + "".join(f" Not told: {who}." for who in done.not_told),
        {"resolved": len(done.resolved), "failed": len(failures)},
        {"failures": failures},
        failure=f"Could not resolve {unresolved}. {failures[0]['error']}" if failures else None,
    )


def _observe(context: dg.SensorEvaluationContext, upkeep: Upkeep) -> Tick:
    groups = upkeep.dead_letters.by_cause(Filter(), _MOST_IDS)
    state = hashlib.sha256(repr(groups).encode()).hexdigest()
    if state == context.cursor:
        return dg.SkipReason("The open dead letters have not changed.")
    rows = [
        {
            "cause": group.cause,
            "kind": group.kind,
            "target": group.target,
            "open": group.count,
            "ids": " ".join(map(reference, group.numbers)) + " …" * (group.count > _MOST_IDS),
        }
        for group in groups
    ]
    metadata: dict[str, dg.TableMetadataValue | str | int] = {
        "open": sum(group.count for group in groups),
        "by_cause": table(rows) if rows else "None are open.",
    }
    return dg.SensorResult(
        asset_events=[
            dg.AssetObservation(asset_key(upkeep.settings, "dead_letters"), metadata=metadata)
        ],
        cursor=state,
    )
