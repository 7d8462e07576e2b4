"""The job `follow_up_requests`, which retries erasures and shows each request's receipt."""

from functools import partial

import dagster as dg

from orchestration.common.errors import NotApplicableError
from orchestration.common.wording import counted
from orchestration.core import Upkeep
from orchestration.defs.conventions import OperatorConfig, job_options, schedule_for
from orchestration.defs.resource import UpkeepResource
from orchestration.defs.sensors import queue_sensor
from orchestration.defs.steps import StepEvents, run_op
from orchestration.defs.summary import Summary
from orchestration.settings import Settings

JOB = "follow_up_requests"
_SENSOR = "requests_answered"


def definitions(settings: Settings) -> dg.Definitions:
    @dg.op(out=dg.Out(dg.Nothing), description="Retries unfinished erasures, and shows receipts.")
    def take_up_requests(
        context: dg.OpExecutionContext, config: OperatorConfig, upkeep: UpkeepResource
    ) -> StepEvents:
        # The sensor's run follows a request at once, when a second search would find nothing new.
        retry = context.run.tags.get("dagster/sensor_name") != _SENSOR
        yield from run_op(
            context, upkeep, JOB, partial(_follow_up, retry=retry), operator=config.operator
        )

    @dg.job(**job_options(JOB, "Follows up access and erasure requests. It shows no identifier."))
    def job() -> None:
        take_up_requests()

    def if_unfinished(_: dg.ScheduleEvaluationContext, upkeep: UpkeepResource) -> dg.RunRequest:
        with Upkeep(upkeep.settings, actor=JOB) as core:
            if not core.requests.find(state="unfinished", limit=1):
                raise NotApplicableError("No request is unfinished.")
        return dg.RunRequest()

    sensor = queue_sensor(
        settings,
        _SENSOR,
        "Launches a run for a receipt that the history lacks, or a file or recipient that is due.",
        job,
        lambda upkeep: (upkeep.jobs.follow_ups.has_work(), ()),
        seconds=30,
    )
    schedule = schedule_for(settings, job, "Retries unfinished erasures.", if_unfinished)
    return dg.Definitions(jobs=[job], schedules=[schedule], sensors=[sensor])


def _follow_up(upkeep: Upkeep, *, retry: bool) -> Summary:
    retried = upkeep.requests.retry().requests if retry else []
    follow_ups = upkeep.jobs.follow_ups
    tried = follow_ups.run()
    requests = list({each.id: each for each in [*retried, *follow_ups.without_run()]}.values())
    follow_ups.note_run(requests)
    unfinished = sum(not each.completed_at for each in requests)
    refused = [each.reference for each in retried if each.state == "refused"]
    return Summary(
        f"{counted(len(requests), 'request')}, {unfinished} unfinished.",
        {"finished": len(requests) - unfinished, "unfinished": unfinished},
        {
            "requests": [
                {
                    "reference": r.reference,
                    "type": r.type,
                    "state": r.state,
                    "due": str(r.due_on),
                }
                for r in requests
            ],
            "receipts": [
                {"reference": r.reference, "what": what, "where": line.place, "rows": line.rows}
                for r in requests
                for what, line in r.receipt.lines
            ],
        },
        failure=f"Refused: {', '.join(refused)}. See `upkeep request show`." if refused else None,
        idle=not (requests or tried),
    )
