"""Prometheus metrics. Counters come from the audit trail, so they survive restarts and pruning."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from orchestration.audit.records import totals
from orchestration.database import Transaction
from orchestration.health.path_metrics import path_metrics
from orchestration.health.stalls import Stall
from orchestration.health.status import Status, read_status
from orchestration.settings import Settings

_RULE_COUNTERS = {
    "warnings_issued": ("warn_lead_progress", "warned"),
    "protections_expired": ("expire_lead_protection", "expired"),
    "pseudonymizations": ("pseudonymize_leads", "pseudonymized"),
    "import_jobs_archived": ("archive_import_jobs", "archived"),
}
_ORDER_OUTCOMES = {"success": "restarted", "failure": "restart_failed", "dlq": "dead_lettered"}
_DISPATCH_OUTCOMES = (
    "delivered",
    "failed",
    "path_failed",
    "probe_failed",
    "repeated",
    "unusable",
    "late",
)


def render_metrics(tx: Transaction, settings: Settings, stalls: Sequence[Stall] = ()) -> bytes:
    status = replace(read_status(tx, settings), stalls=list(stalls))
    return generate_latest(_Metrics(totals(tx), status, path_metrics(tx, settings)))


@dataclass(frozen=True)
class _Metrics:
    totals: dict[tuple[str, str], int]
    status: Status
    by_path: list[Metric]

    def collect(self) -> Iterator[Metric]:
        yield from self._counters()
        yield from self._gauges()
        yield from self.by_path

    def _counters(self) -> Iterator[Metric]:
        for name, key in _RULE_COUNTERS.items():
            text = f"Rows that {key[0]} has changed."
            yield CounterMetricFamily(f"lead_maintenance_{name}", text, self.totals.get(key, 0))
        yield _labelled(
            CounterMetricFamily("upkeep_order_retries", "Orders reprocessed.", labels=["outcome"]),
            {k: self.totals.get(("reprocess_orders", v), 0) for k, v in _ORDER_OUTCOMES.items()},
        )
        restarts = sum(total for (_, action), total in self.totals.items() if action == "restarted")
        text = "Fulfilment workflows started again, by the job or by a person."
        yield CounterMetricFamily("upkeep_workflow_retries", text, restarts)
        yield _labelled(
            CounterMetricFamily(
                "upkeep_dispatch_attempts", "Dispatch attempts.", labels=["outcome"]
            ),
            {each: self.totals.get(("retry_dispatches", each), 0) for each in _DISPATCH_OUTCOMES},
        )

    def _gauges(self) -> Iterator[Metric]:
        status = self.status
        # An alert without a channel is in the console, and waits for nothing that is broken.
        messages = sum(n for channel, n in status.messages_waiting.items() if channel != "none")
        paused = sum(pause.kind == "dispatch" for pause in status.pauses)
        plain = {
            "dispatch_backlog": ("Dispatches that are due.", status.dispatches_due),
            "dispatch_backlog_age_seconds": (
                "How long the oldest is due.",
                status.oldest_due_seconds,
            ),
            "paused_targets": ("Targets that are paused.", paused),
            "outbox_waiting": ("Messages not yet sent.", messages),
            "red_checks": ("ERROR checks that failed last time.", len(status.red_checks)),
        }
        for name, (text, value) in plain.items():
            if value is not None:
                yield GaugeMetricFamily(f"upkeep_{name}", text, value)
        yield _labelled(
            GaugeMetricFamily("upkeep_open_dead_letters", "Open dead letters.", labels=["kind"]),
            status.open_dead_letters,
        )
        text = "1 for each thing that keeps Dagster from getting work done."
        stalled = GaugeMetricFamily("upkeep_stalled", text, labels=["kind", "cause"])
        for stall in status.stalls:
            stalled.add_metric([stall.kind, str(stall)], 1)
        yield stalled
        # Prometheus keeps the label `job` for itself.
        name, text = "upkeep_job_last_success_timestamp_seconds", "0 if it never succeeded."
        yield _labelled(
            GaugeMetricFamily(name, text, labels=["upkeep_job"]),
            {
                job: state.last_success.timestamp() if state.last_success else 0
                for job, state in status.jobs.items()
                if state.enabled and state.live
            },
        )


def _labelled(
    family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, float]
) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
