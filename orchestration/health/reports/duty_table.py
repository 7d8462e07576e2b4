"""Works out each duty's state and figures, for each day and for the whole period."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import pandas as pd

from orchestration.health.reports.figures import FIGURES, DutyDay, DutyFigures

_COUNTS = ["done", "late", "given_up", "in_vain", "known_due", "ran", "failed"]
_LEFT = ["held", "refused"]
# These run only when there is work, so a day without a run says nothing.
_ON_DEMAND = ("reprocess_orders", "deliver_outbox")

QueryRows = Sequence[tuple[Any, ...]]


class DutyTable:
    def __init__(self, recorded: QueryRows, left: QueryRows) -> None:
        """The rows of the queries `days` and `left_undone`."""
        self._recorded = pd.DataFrame(recorded, columns=["day", "job", *_COUNTS, "runs"])
        self._left = pd.DataFrame(left, columns=["day", "job", *_LEFT])
        self.jobs_that_ran: list[str] = [*self._recorded.query("ran == True")["job"].unique()]

    def duty(self, job: str, days: list[date], installed: date, today: date) -> DutyFigures:
        recorded = self._recorded[self._recorded["job"] == job].set_index("day")
        left = self._left[self._left["job"] == job].set_index("day")[_LEFT]
        counts = recorded[_COUNTS].astype(int).reindex(days, fill_value=0)
        counts[_LEFT] = left[left.index.notna()].astype(int).reindex(days, fill_value=0)

        # A row may be left on several days, so the period has a count of its own, without a day.
        whole = counts.sum().to_frame().T
        whole[_LEFT] = left[left.index.isna()].astype(int).sum().to_list()
        whole["known_due"] = (counts["done"].cumsum() - counts["done"] + counts["known_due"]).max()

        runs = recorded["runs"].to_dict()
        by_day = zip(days, _states(counts, job, installed, today), _figures(counts), strict=True)
        return DutyFigures(
            job,
            [
                DutyDay(day, job, state, **figures, runs=[*dict.fromkeys(runs.get(day, ()))])
                for day, state, figures in by_day
            ],
            *_figures(whole),
        )


def _figures(counts: pd.DataFrame) -> list[dict[Any, int]]:
    refused = counts["refused"] + counts["given_up"]
    seen = counts["done"] + counts["held"] + refused + counts["in_vain"]
    due = seen.clip(lower=counts["known_due"])
    return counts.assign(refused=refused, due=due)[FIGURES].to_dict("records")


def _states(counts: pd.DataFrame, job: str, installed: date, today: date) -> list[str]:
    """The first case that applies to a day is its state."""
    days, ran = counts.index.to_series(), counts["ran"] + counts["done"] > 0
    has_left_work = counts["known_due"] > counts["done"] + counts["held"]
    idle = "no run needed" if job in _ON_DEMAND else None
    cases: list[Any] = [
        (days < installed, "not installed"),
        (counts["failed"] > 0, "a run failed"),
        (ran & has_left_work, "ran, and left work"),
        (ran, "ran"),
        (days >= today, idle or "not yet run"),
    ]
    return list(map(str, pd.Series(idle or "did not run", counts.index).case_when(cases)))
