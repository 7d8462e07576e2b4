"""What each duty did on each day, worked out from the audit trail."""

import json
from dataclasses import dataclass
from datetime import date

import pandas as pd

from orchestration.database import Queries, Transaction
from orchestration.errors import UsageError
from orchestration.settings import Settings
from orchestration.settings.jobs import ALWAYS_LIVE

SQL = Queries(__file__)
MOST_DAYS = 3660
FIGURES = ["due", "done", "late", "held", "refused"]

_DONE = (
    *("warned", "expired", "pseudonymized", "archived", "purged", "scrubbed", "updated", "deleted"),
    *("delivered", "restarted", "message_sent"),
)
_GIVEN_UP = ("dead_lettered",)
_TRIED_IN_VAIN = ("failed", "restart_failed", "message_logged")
# These run only when there is work, so a day without a run says nothing.
_ON_DEMAND = ("reprocess_orders", "deliver_outbox")
_BY_PEOPLE = ("erased", "hold_placed", "hold_released", "manual_retry", "cancelled", "escalated")


@dataclass(frozen=True)
class Report:
    first_day: date
    last_day: date
    days: pd.DataFrame  # a row for each day and duty
    rules: pd.DataFrame  # each duty's settings, and the days on which they were in force
    checks: pd.DataFrame  # a row for each day and check
    requests: pd.DataFrame  # what people did, by day and action


def build_report(tx: Transaction, settings: Settings, first: date, last: date) -> Report:
    if not 0 <= (last - first).days < MOST_DAYS:
        raise UsageError(f"a report runs forwards in time, over {MOST_DAYS} days at most")
    since, until = settings.day_bounds(first, last)
    period = {"since": since, "until": until, "zone": settings.timezone}
    changes = _frame(tx.tuples(SQL.daily_changes, **period), "day job action rows late")
    runs = _frame(
        tx.tuples(SQL.runs, **period), "day at job action run_id operator settings details"
    )
    not_duties = (*ALWAYS_LIVE, "resolve_dead_letters")
    duties = [
        job
        for job in dict.fromkeys([*settings.job_names, *runs.job[runs.action == "run"]])
        if job not in not_duties and (settings.job(job).enabled or job in set(runs.job))
    ]
    grid = pd.MultiIndex.from_product(
        [pd.date_range(first, last).date, duties], names=["day", "job"]
    )
    finished = runs[(runs.action == "run") & runs.job.isin(duties)]
    return Report(
        first,
        last,
        days=_days(grid, changes, runs, finished),
        rules=_rules(finished),
        checks=_checks(runs[runs.action == "checked"]),
        requests=changes[changes.action.isin(_BY_PEOPLE)]
        .groupby(["day", "action"], as_index=False)[["rows"]]
        .sum(),
    )


def _frame(rows: list[tuple[object, ...]], columns: str) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=columns.split(), dtype=object)


def _days(
    grid: pd.MultiIndex, changes: pd.DataFrame, runs: pd.DataFrame, finished: pd.DataFrame
) -> pd.DataFrame:
    def total(actions: tuple[str, ...], column: str = "rows") -> "pd.Series[int]":
        chosen = changes[changes.action.isin(actions)].groupby(["day", "job"])[column].sum()
        return chosen.reindex(grid, fill_value=0).astype(int)

    def most_in_one_run(count: str) -> "pd.Series[int]":
        # A row that is held or refused is so in every run of the day, and must count once.
        counts = finished.details.map(lambda details: details.get(count, 0))
        chosen = counts.groupby([finished.day, finished.job]).max()
        return chosen.reindex(grid, fill_value=0).astype(int)

    days = pd.DataFrame({"done": total(_DONE), "late": total(_DONE, "late")})
    days["held"] = most_in_one_run("held")
    days["refused"] = most_in_one_run("refused") + total(_GIVEN_UP)
    seen = days.done + days.held + days.refused + total(_TRIED_IN_VAIN)
    days["due"] = pd.concat([seen, most_in_one_run("due")], axis="columns").max(axis="columns")
    started = runs[runs.action != "checked"]
    ids = {
        cell: list(some.run_id.dropna().unique()) for cell, some in started.groupby(["day", "job"])
    }
    failed = set(map(tuple, started[started.action == "run_failed"][["day", "job"]].to_numpy()))
    days["runs"] = [ids.get(cell, []) for cell in grid]
    days["state"] = [
        _state(cell[1], ran=cell in ids or bool(done), failed=cell in failed)
        for cell, done in zip(grid, days.done, strict=True)
    ]
    return days[["state", *FIGURES, "runs"]].reset_index()


def _state(job: str, *, ran: bool, failed: bool) -> str:
    if ran:
        return "a run failed" if failed else "ran"
    return "no run needed" if job in _ON_DEMAND else "did not run"


def _rules(finished: pd.DataFrame) -> pd.DataFrame:
    worded = finished.assign(
        settings=finished.settings.map(lambda s: json.dumps(s, sort_keys=True))
    )
    by_version = worded[worded.settings != "{}"].groupby(["job", "settings"], sort=False)
    return by_version.day.agg(first_day="min", last_day="max").reset_index()


def _checks(evaluations: pd.DataFrame) -> pd.DataFrame:
    results = [
        (day, name, result["severity"], not result["passed"], result["count"])
        for day, details in zip(evaluations.day, evaluations.details, strict=True)
        for name, result in details.items()
    ]
    each = pd.DataFrame(results, columns=["day", "check", "severity", "failed", "found"])
    return each.groupby(["day", "check", "severity"], as_index=False).agg(
        evaluations=("failed", "size"), failures=("failed", "sum"), most_found=("found", "max")
    )
