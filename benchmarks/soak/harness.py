"""Starts the workers, injects the faults, waits for the work to end, and reconciles."""

import email
import email.policy
import math
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any
from urllib.parse import urlsplit

from aiosmtpd.controller import Controller

from benchmarks.rig import Rig, scratch_rig
from benchmarks.soak.proxy import CommitDropper
from benchmarks.soak.reconcile import Arrival, Evidence, Fault, reconcile
from benchmarks.soak.workload import HAS_SWEPT, UNFINISHED, WITNESS, Workload
from orchestration.audit.chain import seal
from orchestration.database import Database
from tests.support.helpers import eventually, free_port, sql
from tests.support.receivers import CLOSE_USED, GARBLE, Receivers, running_receivers

DUTIES = ("sweeps", "sweeps", "orders", "orders", "rules", "rules", "outbox", "outbox")
# Every ten faults are these, in a seeded order.
_TEN_FAULTS = ["kill"] * 4 + ["drop"] * 2 + ["flap"] * 2 + ["freeze", "restart"]
# Beside each of those, one of these breaks a path for long enough to use up any item's attempts.
_RECEIVER_FAULTS = {
    "expired token": 401,
    "rate limit": 429,
    "bad gateway": 502,
    "unreadable answers": GARBLE,
    "closing connections": CLOSE_USED,
}
_MAIL_FAULTS = {
    "relay denied": "554 5.7.1 No",
    "mail quota": "550 5.4.5 No",
    "mail server closing": "421 Later",
}
_PATH_FAULTS = [*_RECEIVER_FAULTS, *_MAIL_FAULTS, "restarts refused", "alerts refused"]
_PATH_FAULT_SECONDS = 3
_HEALTHY = 6
_SWEEP_LEASE_SECONDS = 4
_SECONDS_WITHOUT_PROGRESS = 120
_TELLING_TABLES = [
    f"upkeep.{name}" for name in ("sweeps", "receiver_leases", "dispatch_queue", "failing_paths")
]
_FREEZE_SECONDS = 10  # past every lease that the settings below lead to
_SETTINGS = f"""
[dispatch]
lease = "{_SWEEP_LEASE_SECONDS}s"
max_sweeps = 2
backoff.step = "300ms"
pausing = {{ first_probe = "500ms", slowest_probe = "1s", give_up_after = "30s" }}
[orders]
pausing = {{ first_probe = "500ms", slowest_probe = "1s" }}
timeout = "1500ms"
[retention]
batch_size = 20
pace = "full"
concurrency = 2
[outbox]
timeout = "3s"
backoff_step = "500ms"
backoff_cap = "1s"
max_attempts = 3
pausing = {{ first_probe = "500ms", slowest_probe = "1s" }}
"""


@dataclass(frozen=True)
class Outcome:
    faults: dict[str, int]
    problems: dict[str, int]
    notes: dict[str, int]


def soak(
    seed: int, items: int, faults: int, bugs: Sequence[str] = (), *, in_status_table: bool = False
) -> Outcome:
    with ExitStack() as stack:
        rig = stack.enter_context(scratch_rig())
        url = stack.enter_context(rig.database())
        receivers = stack.enter_context(running_receivers(_HEALTHY + 3))
        healthy, dead = receivers.urls[:_HEALTHY], receivers.urls[_HEALTHY]
        workload = Workload(items, seed, healthy, dead, in_status_table)
        workload.prepare(url)
        run = _Soak(rig, url, receivers, workload, bugs)
        stack.callback(run.stop)
        heads = []
        for number in range(faults):
            workload.feed(url, number, faults)
            run.inject(number)
            with Database(url) as database:
                heads += [seal(database)] if not run.is_any_frozen else []
        _wait_until_finished(url)
        run.require_alive()
        ledger = {name: Counter(counts) for name, counts in receivers.ask("ledger").items()}
        evidence = Evidence(
            url,
            ledger["requests"],
            +ledger["accepted"],
            run.mails,
            [Arrival(key, int(path[1:]), at) for key, path, at in receivers.ask("with_path")],
            run.faults,
            heads,
            workload.shares,
            workload.dead,
            _SWEEP_LEASE_SECONDS,
        )
        injected = Counter(fault.kind for fault in run.faults) + run.path_faults
        return Outcome(dict(injected), *reconcile(evidence))


def _wait_until_finished(url: str) -> None:
    """For as long as the work keeps shrinking."""
    least, shrank_at = math.inf, time.monotonic()
    while unfinished := dict(sql(url, UNFINISHED)):
        if (left := sum(unfinished.values())) < least:
            least, shrank_at = left, time.monotonic()
        elif time.monotonic() - shrank_at > _SECONDS_WITHOUT_PROGRESS:
            state = {table: sql(url, f"TABLE {table} LIMIT 5") for table in _TELLING_TABLES}
            raise TimeoutError(f"this work is stuck: {unfinished}\n{state}")
        time.sleep(1)


class _Soak:
    def __init__(
        self, rig: Rig, url: str, receivers: Receivers, workload: Workload, bugs: Sequence[str]
    ) -> None:
        self.mails: dict[Arrival, str] = {}
        self.faults: list[Fault] = []
        self.path_faults: Counter[str] = Counter()
        self._mail_answer: str | None = None
        self._repairs: dict[object, threading.Timer] = {}
        self._rig, self._receivers, self._workload, self._bugs = rig, receivers, workload, bugs
        self._chance = random.Random(workload.seed)
        self._turns = cycle(range(_HEALTHY))  # so that outages do not add up to `give_up_after`
        self._kinds = list(_TEN_FAULTS)
        self._thaws: dict[int, threading.Timer] = {}
        self._smtp = Controller(
            self, hostname="127.0.0.1", port=free_port(), server_hostname="soak"
        )
        self._smtp.start()
        port = urlsplit(url).port
        self._proxy = CommitDropper(int(port or 0))
        self._url = url.replace(f":{port}/", f":{self._proxy.port}/")
        sql(url, WITNESS)
        (rig.folder / "upkeep.toml").write_text(_SETTINGS)
        for number in range(_HEALTHY):
            receivers.behave(number, delay=0.2)  # so that requests are in flight at each fault
        receivers.behave(_HEALTHY, status=500)
        receivers.behave(_HEALTHY + 1, delay=0.05)
        self._workers = [self._start(duty) for duty in DUTIES]
        eventually(lambda: sql(url, HAS_SWEPT), seconds=60)

    @property
    def is_any_frozen(self) -> bool:
        return any(thaw.is_alive() for thaw in self._thaws.values())

    def inject(self, number: int) -> None:
        if number % len(self._kinds) == 0:
            self._chance.shuffle(self._kinds)
        kind = self._kinds[number % len(self._kinds)]
        # Sweeps have most of the items, so they get half of the blows.
        victim = self._chance.choices(
            range(len(DUTIES)), [3 if d == "sweeps" else 1 for d in DUTIES]
        )[0]
        self._break_path(_PATH_FAULTS[number % len(_PATH_FAULTS)])
        time.sleep(self._chance.uniform(0.3, 1.5))
        self.require_alive()
        began, pid = time.time(), self._workers[victim].pid
        if kind in ("kill", "freeze"):
            getattr(self, f"_{kind}")(victim)
            lasts = _FREEZE_SECONDS if kind == "freeze" else 0
            self.faults.append(Fault(kind, began, time.time() + lasts, pid))
        else:
            getattr(self, f"_{kind}")()
            self.faults.append(Fault(kind, began, time.time()))

    def require_alive(self) -> None:
        if any(worker.poll() is not None for worker in self._workers):
            raise RuntimeError("a worker ended by itself")

    def stop(self) -> None:
        for timer in [*self._thaws.values(), *self._repairs.values()]:
            timer.cancel()
        for worker in self._workers:
            worker.kill()
            worker.communicate()
        self._smtp.stop()

    async def handle_DATA(self, server: object, session: object, envelope: Any) -> str:  # noqa: N802
        if self._mail_answer:
            return self._mail_answer
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        key, pid = mail["Message-ID"].strip("<"), envelope.mail_from
        arrival = Arrival(key.partition("@")[0], int(pid.partition("@")[0]), time.time())
        self.mails[arrival] = mail.get_content()
        return "250 OK"

    def _start(self, duty: str) -> "subprocess.Popen[str]":
        return self._rig.start(
            "benchmarks.soak.worker",
            self._url,
            duty,
            *self._bugs,
            order_restart_url=self._receivers.urls[-2],
            slack_webhook_url=self._receivers.urls[-1],
            smtp_url=f"smtp://127.0.0.1:{self._smtp.port}",
            manager_email="manager@example.com",
            **self._workload.settings,
        )

    def _kill(self, victim: int) -> None:
        self._workers[victim].kill()
        self._workers[victim].communicate()
        self._workers[victim] = self._start(DUTIES[victim])

    def _freeze(self, victim: int) -> None:
        worker = self._workers[victim]
        worker.send_signal(signal.SIGSTOP)
        if earlier := self._thaws.get(victim):
            earlier.cancel()
        self._thaws[victim] = threading.Timer(_FREEZE_SECONDS, worker.send_signal, [signal.SIGCONT])
        self._thaws[victim].start()

    def _restart(self) -> None:
        self._rig.server.stop("immediate")
        self._rig.server.start()

    def _drop(self) -> None:
        self._proxy.to_drop = 1
        eventually(lambda: not self._proxy.to_drop, seconds=60)

    def _flap(self) -> None:
        self._break_receiver(next(self._turns), 503, delay_after=0.2, seconds=1)
        time.sleep(1)

    def _break_path(self, kind: str) -> None:
        self.path_faults[kind] += 1
        if kind in _RECEIVER_FAULTS:
            self._break_receiver(next(self._turns), _RECEIVER_FAULTS[kind], delay_after=0.2)
        elif kind in _MAIL_FAULTS:
            self._mail_answer = _MAIL_FAULTS[kind]
            self._repair_later("mail", lambda: setattr(self, "_mail_answer", None))
        elif kind == "restarts refused":
            self._break_receiver(_HEALTHY + 1, 401, delay_after=0.05)
        else:
            self._break_receiver(_HEALTHY + 2, 404, delay_after=0)

    def _break_receiver(
        self, number: int, status: int, delay_after: float, seconds: float = _PATH_FAULT_SECONDS
    ) -> None:
        self._receivers.behave(number, status=status)
        repair = partial(self._receivers.behave, number, delay=delay_after)
        self._repair_later(number, repair, seconds)

    def _repair_later(
        self, path: object, repair: Callable[[], None], seconds: float = _PATH_FAULT_SECONDS
    ) -> None:
        if earlier := self._repairs.get(path):
            earlier.cancel()
        self._repairs[path] = threading.Timer(seconds, repair)
        self._repairs[path].start()
