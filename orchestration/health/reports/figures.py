"""What each duty did on each day, worked out from the audit trail."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import accumulate
from typing import Any

from orchestration.audit.actions import ByPeople, Done, Erased, TriedInVain, names_of
from orchestration.common.errors import UsageError
from orchestration.database import Queries, Query, Transaction
from orchestration.database.queries import Template
from orchestration.settings import Settings
from orchestration.settings.jobs import ALWAYS_LIVE

SQL = Queries(__file__)
MOST_DAYS = 3660
FIGURES = ["due", "done", "late", "held", "refused"]

# These run only when there is work, so a day without a run says nothing.
_ON_DEMAND = ("reprocess_orders", "deliver_outbox")


@dataclass(frozen=True)
class DutyDay:
    day: date
    job: str
    state: str
    due: int
    done: int
    late: int
    held: int
    refused: int
    runs: list[str]


@dataclass(frozen=True)
class Duty:
    job: str
    days: list[DutyDay]
    totals: dict[str, int]  # the `FIGURES`, in which each row counts once

    @property
    def missed(self) -> list[date]:
        return [each.day for each in self.days if each.state == "did not run"]


@dataclass(frozen=True)
class RuleInForce:
    job: str
    settings: dict[str, Any]
    first_day: date
    last_day: date


@dataclass(frozen=True)
class CheckDay:
    day: date
    check: str
    severity: str
    evaluations: int
    failures: int
    most_found: int


@dataclass(frozen=True)
class ActionDay:
    day: date
    action: str
    rows: int


@dataclass(frozen=True)
class Report:
    first_day: date
    last_day: date
    duties: list[Duty]
    rules: list[RuleInForce]
    checks: list[CheckDay]
    by_people: list[ActionDay]

    @property
    def erased(self) -> int:
        return sum(each.rows for each in self.by_people if each.action in names_of(Erased))


@dataclass(frozen=True)
class _Recorded:
    day: date
    job: str
    done: int = 0
    late: int = 0
    given_up: int = 0
    in_vain: int = 0
    known_due: int = 0  # by what the runs did and left
    ran: bool = False
    failed: bool = False
    runs: list[str] = field(default_factory=list)


def build_report(tx: Transaction, settings: Settings, first: date, last: date) -> Report:
    if not 0 <= (last - first).days < MOST_DAYS:
        raise UsageError(f"a report runs forwards in time, over {MOST_DAYS} days at most")
    since, until = settings.day_bounds(first, last)
    given = {"since": since, "until": until, "zone": settings.timezone, "done": names_of(Done)}
    found = tx.fetch(_Recorded, _in_period(SQL.days), **given, in_vain=names_of(TriedInVain))
    recorded, ran = {(each.day, each.job): each for each in found}, [r.job for r in found if r.ran]
    left = {
        (day, job): counts for day, job, *counts in tx.tuples(_in_period(SQL.left_undone), **given)
    }
    jobs = [
        job
        for job in dict.fromkeys([*settings.job_names, *ran])
        if job not in (*ALWAYS_LIVE, "resolve_dead_letters")
        and (settings.job(job).enabled or job in ran)
    ]
    days = [first + timedelta(n) for n in range((last - first).days + 1)]
    installed = settings.day_of(tx.value(SQL.installed_at))
    return Report(
        first,
        last,
        duties=[
            _duty(
                [recorded.get((day, job), _Recorded(day, job)) for day in days],
                left,
                installed,
                settings,
            )
            for job in jobs
        ],
        rules=tx.fetch(RuleInForce, _in_period(SQL.rules), **given, duties=jobs),
        checks=tx.fetch(CheckDay, _in_period(SQL.checks), **given),
        by_people=tx.fetch(
            ActionDay, _in_period(SQL.by_people), **given, actions=names_of(ByPeople)
        ),
    )


def _in_period(query: Template) -> Query:
    return query.format(period=SQL.period)


def _duty(
    recorded: Sequence[_Recorded],
    left: dict[tuple[date | None, str], list[int]],
    installed: date,
    settings: Settings,
) -> Duty:
    job = recorded[0].job
    days = [
        DutyDay(
            each.day,
            job,
            "not installed"
            if each.day < installed
            else _state(each, left.get((each.day, job), [0])[0], settings),
            **_figures([each], *left.get((each.day, job), (0, 0))),
            runs=list(dict.fromkeys(each.runs)),
        )
        for each in recorded
    ]
    return Duty(job, days, _figures(recorded, *left.get((None, job), (0, 0))))


def _figures(days: Sequence[_Recorded], held: int, refused: int) -> dict[str, int]:
    done, refused = sum(day.done for day in days), refused + sum(day.given_up for day in days)
    seen = done + held + refused + sum(day.in_vain for day in days)
    done_before = accumulate((day.done for day in days), initial=0)
    due = max(
        seen, *(before + day.known_due for before, day in zip(done_before, days, strict=False))
    )
    return {
        "due": due,
        "done": done,
        "late": sum(day.late for day in days),
        "held": held,
        "refused": refused,
    }


def _state(day: _Recorded, held: int, settings: Settings) -> str:
    if day.failed:
        return "a run failed"
    if day.ran or day.done:
        return "ran, and left work" if day.known_due > day.done + held else "ran"
    if day.job in _ON_DEMAND:
        return "no run needed"
    return "not yet run" if day.day >= settings.today() else "did not run"
