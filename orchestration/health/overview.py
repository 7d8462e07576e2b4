"""Each duty's last and next run, each check's last result, and the last days' work."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from orchestration.audit.checks import Check
from orchestration.database import Queries, Transaction
from orchestration.delivery.webhooks.backlog import live_sweeps
from orchestration.health.checks import all_checks
from orchestration.health.status import red_checks
from orchestration.settings import Settings

SQL = Queries(__file__, "overview.sql")


@dataclass(frozen=True)
class Run:
    job: str
    at: datetime
    run_id: str | None
    failed: bool


@dataclass(frozen=True)
class DutyState:
    job: str
    is_live: bool
    last_run: Run | None
    running: str | None  # the id of a sweep that is at work, which is on record only once it ends
    next_run_at: datetime | None  # None: it has no schedule, or is not live


@dataclass(frozen=True)
class CheckResult:
    name: str
    passed: bool
    count: int
    error: str | None  # why it could not look
    at: datetime
    run_id: str | None


@dataclass(frozen=True)
class CheckState:
    check: Check
    is_red: bool
    last: CheckResult | None


@dataclass(frozen=True)
class FailingTarget:
    target: str
    cause: str
    failures: int  # since its last success, within a day
    last_at: datetime


@dataclass(frozen=True)
class Activity:
    days: list[date]
    rows_by_action: dict[str, list[int]]  # a number for each day


def duties(tx: Transaction, settings: Settings) -> list[DutyState]:
    jobs = [job for job in settings.job_names if settings.job(job).enabled]
    last_runs = {run.job: run for run in tx.fetch(Run, SQL.last_runs, jobs=jobs)}
    running = {"retry_dispatches": next((sweep.run_id for sweep in live_sweeps(tx)), None)}
    now = tx.now().astimezone(ZoneInfo(settings.timezone))

    def next_run_at(job: str) -> datetime | None:
        cron = settings.schedule(job)
        return next(CronSim(cron, now), None) if cron and settings.is_live(job) else None

    return [
        DutyState(
            job, settings.is_live(job), last_runs.get(job), running.get(job), next_run_at(job)
        )
        for job in jobs
        if job != "resolve_dead_letters"  # only a person starts it
    ]


def check_states(tx: Transaction, settings: Settings) -> list[CheckState]:
    red = red_checks(tx)
    results = {each.name: each for each in tx.fetch(CheckResult, SQL.last_results)}
    return [
        CheckState(check, check.name in red, results.get(check.name))
        for check in all_checks(settings)
    ]


def failing_targets(tx: Transaction) -> list[FailingTarget]:
    return tx.fetch(FailingTarget, SQL.failing_targets)


def activity(tx: Transaction, settings: Settings, days: int) -> Activity:
    today = settings.today()
    period = [today - timedelta(days=ago) for ago in reversed(range(days))]
    since, until = settings.day_bounds(period[0], today)
    found = tx.tuples(SQL.activity, since=since, until=until, zone=settings.timezone)
    totals = {(action, day): total for action, day, total in found}
    by_action = {action: [totals.get((action, day), 0) for day in period] for action, _ in totals}
    return Activity(period, by_action)
