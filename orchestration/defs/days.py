"""A rule's counts, day by day, as its asset's partitions show them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import dagster as dg

from orchestration.retention.report import RuleReport

DONE_IN_RUN = "done_in_this_run"


@dataclass(frozen=True)
class DayCounts:
    due: int
    done: int
    held: int

    @property
    def left(self) -> int:
        return self.due - self.done - self.held


def counts_by_day(report: RuleReport, days: list[date]) -> dict[date, DayCounts]:
    """Rows that fell due before the first day count for that day."""

    def within_range(counts: Counter[date]) -> Counter[date]:
        moved = Counter[date]()
        for day, count in counts.items():
            moved[min(max(day, days[0]), days[-1])] += count
        return moved

    due, done, held = map(within_range, (report.due_by_day, report.done_by_day, report.held_by_day))
    return {day: DayCounts(due[day], done[day], held[day]) for day in days}


def metadata_by_day(
    context: dg.AssetExecutionContext, by_day: dict[date, DayCounts]
) -> dict[date, dict[str, int]]:
    """A day's second run finds rows already done, so its counts are added to the first run's."""
    earlier = Counter[str | None]()
    for event in _earlier_events(context, [str(day) for day in by_day]):
        if (done := event.metadata.get(DONE_IN_RUN)) and isinstance(done.value, int):
            earlier[event.partition] += done.value
    return {
        day: {
            "due": earlier[str(day)] + counts.due,
            "done": earlier[str(day)] + counts.done,
            "held": counts.held,
            DONE_IN_RUN: counts.done,
        }
        for day, counts in by_day.items()
    }


def _earlier_events(
    context: dg.AssetExecutionContext, partitions: list[str]
) -> Iterator[dg.AssetMaterialization | dg.AssetObservation]:
    wanted = dg.AssetRecordsFilter(context.asset_key, asset_partitions=partitions)
    for fetch in (context.instance.fetch_materializations, context.instance.fetch_observations):
        cursor, has_more = None, True
        while has_more:
            records, cursor, has_more = fetch(wanted, limit=1000, cursor=cursor)
            yield from filter(None, (record.asset_event for record in records))
