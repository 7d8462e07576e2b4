"""The job `deliver_outbox` and its sensor."""

import dagster as dg

from orchestration.common.wording import counted
from orchestration.core import Upkeep
from orchestration.defs.conventions import POSTGRES, OperatorConfig, job_options
from orchestration.defs.keys import asset_options
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.sensors import queue_sensor
from orchestration.defs.steps import StepEvents, run_op
from orchestration.defs.summary import Summary, by_group, totals
from orchestration.settings import Settings

JOB = "deliver_outbox"
_OUTCOMES = ("sent", "logged", "postponed", "dead")


def definitions(settings: Settings) -> dg.Definitions:
    outbox = dg.AssetSpec(
        **asset_options(settings, "outbox", "dispatches"),
        description="Mail, alerts and webhook calls that jobs have queued. Each run reports here.",
        kinds=POSTGRES,
    )

    @dg.op(
        out=dg.Out(dg.Nothing),
        description="Sends the waiting messages, and dead-letters those that never will go.",
    )
    def send_waiting_messages(
        context: dg.OpExecutionContext, config: OperatorConfig, upkeep: UpkeepResource
    ) -> StepEvents:
        yield from run_op(
            context, upkeep, JOB, _deliver, operator=config.operator, observes=outbox.key
        )

    @dg.job(
        **job_options(JOB, "Delivers queued mail, alerts and webhook calls.", most_seconds=1800)
    )
    def job() -> None:
        send_waiting_messages()

    sensor = queue_sensor(
        settings,
        "messages_waiting",
        "Launches a delivery when a message is waiting.",
        job,
        lambda upkeep: (upkeep.jobs.outbox.has_work(), ()),
    )
    return dg.Definitions(assets=[outbox], jobs=[job], sensors=[sensor])


def _deliver(upkeep: Upkeep) -> Summary:
    report = upkeep.jobs.outbox.deliver()
    counts = totals(report.counts, _OUTCOMES)
    outcomes = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    waiting = [
        f"{counted(each.count, f'{each.channel} message')} without a {each.lacks}"
        for each in report.unsendable
    ]
    return Summary(
        f"Messages: {outcomes or 'none could go'}."
        + (f" Still waiting: {', '.join(waiting)}." if waiting else ""),
        counts,
        {
            "by_channel": by_group(report.counts, _OUTCOMES, "channel"),
            "alerts_without_a_channel": [
                {"alert": each.subject, "about": each.summary} for each in report.unsent_alerts
            ],
        },
        failure="; ".join(report.settings_faults) or None,
        idle=not report.counts,
    )
