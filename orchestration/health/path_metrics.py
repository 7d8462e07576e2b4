"""Prometheus metrics by target, and for the other paths that can be paused."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from orchestration.common.errors import MissingTableError, NotApplicableError
from orchestration.database import Transaction
from orchestration.delivery.pauses.paths import list_pauses
from orchestration.delivery.webhooks import targets
from orchestration.delivery.webhooks.attempts import TargetTotal, target_totals
from orchestration.delivery.webhooks.source import Source
from orchestration.delivery.webhooks.targets import TargetLoad
from orchestration.outbox.messages import channels_that_are_set
from orchestration.settings import Settings

# Rows can name any number of targets, and each label is a time series.
_MOST_LABELS = 50
_OTHER = "(other)"
_GAUGES: dict[str, tuple[str, Callable[[list[TargetLoad]], float]]] = {
    "backlog": ("Dispatches that are due.", lambda own: sum(t.backlog for t in own)),
    "backlog_age_seconds": (
        "How long the oldest has been due.",
        lambda own: max(t.oldest_due_seconds for t in own),
    ),
    "open_dead_letters": ("Open dead letters.", lambda own: sum(t.open_dead_letters for t in own)),
    "paused": ("1 if its failures have paused it.", lambda own: _is_any(own, "paused")),
    "paused_by_hand": ("1 if a person has paused it.", lambda own: _is_any(own, "paused_by_hand")),
}


def path_metrics(tx: Transaction, settings: Settings) -> list[Metric]:
    loads, totals = [], target_totals(tx)
    with suppress(NotApplicableError, MissingTableError):
        loads = targets.loads(tx, Source.find(tx, settings))
    # Declared targets come first and then the longest known, so that a target keeps its label.
    names = [
        *settings.dispatch.targets,
        *(t.target for t in totals),
        *sorted(t.name for t in loads),
    ]
    labels = {name: name for name in list(dict.fromkeys(names))[:_MOST_LABELS]}
    return [*_gauges(loads, labels), *_counters(totals, labels), _other_paths(tx, settings)]


def _gauges(loads: list[TargetLoad], labels: dict[str, str]) -> list[Metric]:
    by_label = defaultdict(list)
    for load in loads:
        by_label[labels.get(load.name, _OTHER)].append(load)
    families: list[Metric] = []
    for name, (text, value_of) in _GAUGES.items():
        families.append(
            family := GaugeMetricFamily(f"upkeep_target_{name}", text, labels=["target"])
        )
        for label, own in by_label.items():
            family.add_metric([label], value_of(own))
    return families


def _counters(totals: list[TargetTotal], labels: dict[str, str]) -> list[Metric]:
    by_labels = defaultdict(list)
    for total in totals:
        by_labels[labels.get(total.target, _OTHER), total.outcome].append(total)
    names = ["target", "outcome"]
    requests = CounterMetricFamily("upkeep_target_requests", "Requests made.", labels=names)
    seconds = CounterMetricFamily("upkeep_target_request_seconds", "Time they took.", labels=names)
    for values, own in by_labels.items():
        requests.add_metric(values, sum(each.requests for each in own))
        seconds.add_metric(values, sum(each.milliseconds for each in own) / 1000)
    return [requests, seconds]


def _other_paths(tx: Transaction, settings: Settings) -> Metric:
    paused = {path.target for path in list_pauses(tx, "outbox", "order")}
    text = "1 if a channel of the outbox, or the restarting of orders, is paused."
    family = GaugeMetricFamily("upkeep_path_paused", text, labels=["path"])
    for name in [*channels_that_are_set(settings), "orders"]:
        family.add_metric([name], name in paused)
    return family


def _is_any(loads: list[TargetLoad], state: str) -> bool:
    return any(load.state == state for load in loads)
