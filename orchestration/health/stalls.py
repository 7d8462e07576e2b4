"""Whether work gets done, judged by what Dagster has stored.

The daemon's heartbeat says too little: it goes on while no run can start.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from orchestration.common.redaction import clean
from orchestration.common.wording import counted, listed
from orchestration.database import Queries, Transaction
from orchestration.health.daemon import Daemon
from orchestration.settings import Settings
from orchestration.settings.jobs import JOB_TAG, QUEUE_SENSORS, SENSORS

SQL = Queries(__file__, "dagster_tables.sql")
# A queue's sensor skips a tick with these words.
NOTHING_WAITS = "Nothing is waiting for a run."
BACKS_OFF = "The last run failed or did nothing"
_AFTER_A_FAILED_SCHEDULE = timedelta(hours=1)  # by then the hourly checks have taken over

StallKind = Literal["daemon", "code_location", "ticks", "launches", "due_work"]


@dataclass(frozen=True)
class Stall:
    kind: StallKind
    title: str
    cause: str

    def __str__(self) -> str:
        return f"{self.title}: {self.cause}"


@dataclass(frozen=True)
class _Tick:
    name: str
    status: str
    age: timedelta
    skip_reason: str | None
    error: str | None


@dataclass(frozen=True)
class _UnstartedRun:
    job: str
    status: str
    age: timedelta | None
    failure: str | None  # the event


@dataclass(frozen=True)
class StallFinder:
    dagster: Transaction  # on Dagster's database
    settings: Settings
    load_error: Callable[[], str | None]  # of the code location
    has_due_work: Callable[[str], bool]  # by job

    def find(self) -> list[Stall]:
        ticks = self._ticks()
        if not any(self._recent(ticks[sensor]) for sensor in SENSORS):
            if error := self.load_error():
                return [Stall("code_location", "Dagster cannot load Upkeep's definitions", error)]
            cause = "they are stopped, or the daemon is stuck; see Automation in Dagster"
            return [Stall("ticks", "No sensor has ticked lately", cause)]
        stalls = [*filter(None, (self._failing_ticks(ticks), self._failing_launches()))]
        untaken = (self._untaken(job, name, ticks[name]) for job, name in QUEUE_SENSORS.items())
        return stalls or [*filter(None, untaken)]

    def _ticks(self) -> dict[str, list[_Tick]]:
        """By sensor or schedule, newest first."""
        names = [*SENSORS, *(f"{job}_schedule" for job in self.settings.job_names)]
        by_name, of_queues = defaultdict(list), list(QUEUE_SENSORS.values())
        for tick in self.dagster.fetch(_Tick, SQL.ticks, names=names, queue_sensors=of_queues):
            by_name[tick.name].append(tick)
        return by_name

    def _recent(self, ticks: list[_Tick]) -> list[_Tick]:
        return [tick for tick in ticks if tick.age < self.settings.dagster.patience]

    def _failing_ticks(self, ticks: dict[str, list[_Tick]]) -> Stall | None:
        failing = []
        for name, all_ticks in ticks.items():
            ended = [tick for tick in all_ticks if tick.status != "STARTED"]
            # A sensor tries again within seconds, and a schedule may not until tomorrow.
            if name in SENSORS:
                has_failed = self._recent(all_ticks) and _statuses(ended[:2]) == ["FAILURE"] * 2
            else:
                has_failed = _statuses(ended[:1]) == ["FAILURE"]
                has_failed = has_failed and ended[0].age < _AFTER_A_FAILED_SCHEDULE
            failing += ended[:1] if has_failed else []
        if not failing:
            return None
        names = listed(sorted(tick.name for tick in failing), most=3)
        return Stall(
            "ticks",
            f"The ticks of {names} fail",
            words_of_error(json.loads(failing[0].error or "null")),
        )

    def _failing_launches(self) -> Stall | None:
        runs = self.dagster.fetch(_UnstartedRun, SQL.unstarted_runs, job_tag=JOB_TAG)
        if failed := [run for run in runs if run.status == "FAILURE"]:
            event = json.loads(failed[0].failure or "{}").get("dagster_event") or {}
            error = (event.get("event_specific_data") or {}).get("error")
            title = f"{counted(len(failed), 'run')} could not start, the last of {failed[0].job}"
            return Stall("launches", title, words_of_error(error or event))
        if stuck := [run for run in runs if run.age and run.age > self.settings.dagster.patience]:
            oldest = stuck[-1]
            what = "the daemon's queue" if oldest.status == "QUEUED" else "the run launcher"
            cause = f"the oldest, of {oldest.job}, is {oldest.status} and waits for {what}"
            return Stall("launches", f"{counted(len(stuck), 'run is', 'runs are')} stuck", cause)
        return None

    def _untaken(self, job: str, sensor: str, ticks: list[_Tick]) -> Stall | None:
        reasons = [tick.skip_reason or "" for tick in self._recent(ticks)]
        backs_off = NOTHING_WAITS not in reasons and any(r.startswith(BACKS_OFF) for r in reasons)
        if (reasons and not backs_off) or not self.has_due_work(job):
            return None
        if backs_off:
            result = self.dagster.value(SQL.last_result, job=job) or "none"
            cause = f"its runs fail or do nothing. The last one's result: {clean(result)}"
        else:
            cause = f"the sensor {sensor} does not tick; start it under Automation in Dagster"
        return Stall("due_work", f"Work is due for {job}, and no run takes it", cause)


def daemon_stalls(daemon: Daemon) -> list[Stall]:
    title = "Dagster's daemon is " + ("silent" if daemon.state == "down" else "in an unknown state")
    advice = "; start Upkeep, or restart it" if daemon.state == "down" else ""
    return [] if daemon.state == "running" else [Stall("daemon", title, daemon.detail + advice)]


def words_of_error(error: dict[str, Any] | None) -> str:
    """Dagster wraps errors in its own, so the innermost says most."""
    if "Could not reach user code server" in json.dumps(error):
        return "Dagster's code server does not answer; restart Upkeep"
    while error and error.get("cause"):
        error = error["cause"]
    message = (error or {}).get("message") or "Dagster gives no cause"
    return clean(message.partition("Stack Trace:")[0], 300)


def _statuses(ticks: list[_Tick]) -> list[str]:
    return [tick.status for tick in ticks]
