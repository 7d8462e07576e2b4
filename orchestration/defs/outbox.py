"""The job `deliver_outbox` and its sensor."""

import dagster as dg

from orchestration.audit import Actor
from orchestration.database import Database
from orchestration.defs.conventions import POSTGRES, OperatorConfig, asset_key, job_options
from orchestration.defs.operations import perform
from orchestration.defs.sensors import launching
from orchestration.defs.summary import Summary, by_group, totals
from orchestration.notifications.delivery import JOB, deliver, has_work
from orchestration.settings import Settings

_OUTCOMES = ("sent", "logged", "postponed", "dead")
_OUTBOX = dg.AssetSpec(
    asset_key("outbox"),
    description="Mail, alerts and webhook calls that jobs have queued. Each delivery reports here.",
    group_name="dispatches",
    kinds=POSTGRES,
)


def definitions(settings: Settings) -> dg.Definitions:
    def duty(database: Database, actor: Actor) -> Summary:
        report = deliver(database, settings, actor)
        counts = totals(report.counts, _OUTCOMES)
        return Summary(
            f"Messages: {', '.join(f'{count} {name}' for name, count in counts.items())}.",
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

    @dg.op(
        out=dg.Out(dg.Nothing),
        description="Sends the waiting messages, and dead-letters those that never will go.",
    )
    def send_waiting_messages(context: dg.OpExecutionContext, config: OperatorConfig) -> None:
        if done := perform(context, settings, JOB, duty, operator=config.operator):
            context.log_event(dg.AssetObservation(_OUTBOX.key, metadata=done))

    @dg.job(
        **job_options(JOB, "Delivers queued mail, alerts and webhook calls.", most_seconds=1800)
    )
    def job() -> None:
        send_waiting_messages()

    about = "Launches a delivery when a message is waiting."
    sensor = launching(settings, "messages_waiting", about, job, lambda tx: (has_work(tx), ()))
    return dg.Definitions(assets=[_OUTBOX], jobs=[job], sensors=[sensor])
