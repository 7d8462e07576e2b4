"""The job `resolve_dead_letters`, and the asset that shows the open entries."""

import hashlib
from datetime import timedelta
from typing import Literal

import dagster as dg
from pydantic import Field

from orchestration.audit import Actor
from orchestration.core.dead_letters import Resolved, Selection, resolve, select
from orchestration.database import Database, Transaction
from orchestration.dead_letters.entries import Filter, open_by_cause, reference
from orchestration.dead_letters.resolution import Decision, Resolution, Resolver
from orchestration.defs.conventions import POSTGRES, asset_key, job_options
from orchestration.defs.operations import perform
from orchestration.defs.sensors import Tick, watching
from orchestration.defs.summary import Summary, markdown_table
from orchestration.settings import Settings

JOB = "resolve_dead_letters"
_MOST_IDS = 20
_QUEUE = dg.AssetSpec(
    asset_key("dead_letters"),
    description=(
        "Dispatches, orders and messages that would not go through. The latest observation lists "
        f"the open entries by cause; resolve them with the job `{JOB}`."
    ),
    deps=[asset_key("dispatch_errors"), asset_key("outbox")],
    group_name="dispatches",
    kinds=POSTGRES,
)


class ResolveOptions(dg.Config):
    resolution: Resolution = Field(description="manual_retry, cancelled or escalated.")
    operator: str = Field(description="Your name, for the entry's history and the audit trail.")
    notes: str = Field("", description="Why. Dagster stores this, so name no person here.")
    ids: list[str] = Field([], description="Entries such as DL-17, or order or dispatch ids.")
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
    @dg.op(
        out=dg.Out(dg.Nothing), description="Retries, cancels or escalates the chosen dead letters."
    )
    def carry_out_resolution(context: dg.OpExecutionContext, config: ResolveOptions) -> None:
        def duty(database: Database, actor: Actor) -> Summary:
            return _resolve(database, settings, actor, config)

        perform(context, settings, JOB, duty, operator=config.operator, dry_run=config.dry_run)

    @dg.job(**job_options(JOB, "Resolves dead letters, one or many. Launch it from the launchpad."))
    def job() -> None:
        carry_out_resolution()

    about = "Shows the open dead letters on their asset whenever they change. It launches nothing."
    sensor = watching(
        settings, "dead_letters_changed", about, _observe, duty="check_compliance", seconds=10
    )
    return dg.Definitions(assets=[_QUEUE], jobs=[job], sensors=[sensor])


def _resolve(
    database: Database, settings: Settings, actor: Actor, given: ResolveOptions
) -> Summary:
    wanted = Filter(
        kind=None if given.kind == "any" else given.kind,
        target=given.target or None,
        cause=given.cause or None,
        older_than=timedelta(hours=given.older_than_hours) or None,
    )
    with database.transaction(read_only=True) as tx:
        entries = select(tx, Selection(given.ids, wanted, given.everything))
    if given.dry_run:
        rows = [
            {"id": each.reference, "kind": each.kind, "target": each.target, "cause": each.cause}
            for each in entries[:1000]
        ]
        return Summary(f"Dry run: {len(entries)} dead letters match.", tables={"entries": rows})
    decision = Decision(given.resolution, given.operator, given.notes)
    done = Resolved.of(resolve(Resolver(database, settings, actor, decision), entries))
    failures = [{"id": entry, "error": error} for entry, error in done.failed.items()]
    return Summary(
        f"Dead letters: {len(done.resolved)} {given.resolution}."
        + "".join(f" Not told: {who}." for who in done.not_told),
        {"resolved": len(done.resolved), "failed": len(failures)},
        {"failures": failures[:1000]},
        failure=f"{len(failures)} were not resolved. {failures[0]['error']}" if failures else None,
    )


def _observe(context: dg.SensorEvaluationContext, tx: Transaction) -> Tick:
    groups = open_by_cause(tx, _MOST_IDS)
    state = hashlib.sha256(repr(groups).encode()).hexdigest()
    if state == context.cursor:
        return dg.SkipReason("The open dead letters have not changed.")
    rows = [
        {
            "cause": f"{group.cause} ({group.kind}, {group.target})",
            "open": group.entries,
            "ids": " ".join(map(reference, group.ids)) + " …" * (group.entries > _MOST_IDS),
        }
        for group in groups
    ]
    metadata: dict[str, dg.MetadataValue[str] | int] = {
        "open": sum(group.entries for group in groups),
        "by_cause": markdown_table(rows) if rows else dg.MetadataValue.md("None are open."),
    }
    return dg.SensorResult(
        asset_events=[dg.AssetObservation(_QUEUE.key, metadata=metadata)], cursor=state
    )
