"""What each duty did on each day, worked out from the audit trail."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from orchestration.audit.actions import ByPeople, DoneByDuty, Erased, TriedInVain, names_of
from orchestration.common.errors import UsageError
from orchestration.database import Queries, Query, Transaction
from orchestration.database.queries import Template
from orchestration.settings import Settings
from orchestration.settings.jobs import ALWAYS_LIVE

SQL = Queries(__file__)
MOST_DAYS = 3660
FIGURES = ["due", "done", "late", "held", "refused"]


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
class DutyFigures:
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
class ComplianceReport:
    first_day: date
    last_day: date
    duties: list[DutyFigures]
    rules: list[RuleInForce]
    checks: list[CheckDay]
    by_people: list[ActionDay]

    @property
    def erased(self) -> int:
        return sum(each.rows for each in self.by_people if each.action in names_of(Erased))


def build_report(tx: Transaction, settings: Settings, first: date, last: date) -> ComplianceReport:
    from orchestration.health.reports.duty_table import DutyTable  # pandas is slow to import

    if not 0 <= (last - first).days < MOST_DAYS:
        raise UsageError(f"a report runs forwards in time, over {MOST_DAYS} days at most")
    since, until = settings.day_bounds(first, last)
    given = {
        "since": since,
        "until": until,
        "zone": settings.timezone,
        "done": names_of(DoneByDuty),
    }
    recorded = tx.tuples(_in_period(SQL.days), **given, in_vain=names_of(TriedInVain))
    left = tx.tuples(_in_period(SQL.left_undone), **given)
    table = DutyTable(recorded, left)
    jobs = [
        job
        for job in dict.fromkeys([*settings.job_names, *table.jobs_that_ran])
        if job not in (*ALWAYS_LIVE, "resolve_dead_letters")
        and (settings.job(job).enabled or job in table.jobs_that_ran)
    ]
    days = [first + timedelta(n) for n in range((last - first).days + 1)]
    installed = settings.day_of(tx.value(SQL.installed_at))
    return ComplianceReport(
        first,
        last,
        duties=[table.duty(job, days, installed, settings.today()) for job in jobs],
        rules=tx.fetch(RuleInForce, _in_period(SQL.rules), **given, duties=jobs),
        checks=tx.fetch(CheckDay, _in_period(SQL.checks), **given),
        by_people=tx.fetch(
            ActionDay, _in_period(SQL.by_people), **given, actions=names_of(ByPeople)
        ),
    )


def _in_period(query: Template) -> Query:
    return query.format(period=SQL.period)
