import signal
import threading
from collections import Counter

import psutil
import psycopg
import pytest

from orchestration.delivery.webhooks.store import LeaseLostError, SweepStore
from tests.support.helpers import eventually
from tests.support.processes import SWEEP, worker

LET_LEASES_RUN_OUT = "UPDATE upkeep.sweeps SET alive_until = now()"


@pytest.mark.slow
def test_a_kill_on_the_last_attempt_loses_nothing_and_costs_nothing(app, serve):
    receiver = serve(lambda _: process.kill())
    key = app.add_dispatch(receiver.url, attempt_count=2)
    with worker(SWEEP) as process:
        process.wait()
    receiver.answer = 200
    assert app.sweep() == {}, "the dead sweep's lease still holds"
    app.sql(LET_LEASES_RUN_OUT)
    assert app.sweep() == {"delivered": 1}
    assert receiver.ids == [key, key]
    assert app.row("dispatch_errors", key).attempt_count == 3
    assert app.dead_letters() == []


@pytest.mark.slow
def test_a_row_that_kills_workers_is_a_dead_letter_and_its_neighbours_are_not(app, serve):
    def answer(request):
        if request.id == poison:
            return process.kill()
        # At first the neighbours are in flight too whenever the worker dies.
        return process.wait() and None if round_ < 2 else 200

    keys = app.add_dispatches(serve(answer).url, 8)
    poison = keys[3]
    for round_ in range(7):  # noqa: B007
        with worker(SWEEP) as process:
            if process.wait() == 0:
                break
        app.sql(LET_LEASES_RUN_OUT)
    assert {e.item_id: e.cause for e in app.dead_letters()} == {poison: "kills_worker"}
    assert app.count("dispatch_errors WHERE resolved_at IS NOT NULL AND attempt_count = 2") == 7


@pytest.mark.slow
def test_a_worker_frozen_past_its_lease_sends_no_more_and_overwrites_nothing(app, serve):
    def freeze(_):
        receiver.answer = 200
        process.send_signal(signal.SIGSTOP)
        eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
        return 500

    receiver = serve(freeze)
    app.configure(dispatch={"lease": "1s", "concurrency": 1})
    keys = app.add_dispatches(receiver.url, 10)
    with worker(SWEEP) as process:
        eventually(
            lambda: receiver.requests and not app.count("upkeep.sweeps WHERE alive_until > now()")
        )
        app.configure(dispatch={"lease": None})
        eventually(lambda: app.sweep() == {"delivered": 10})
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 1
    assert receiver.ids == [keys[0], *keys]
    assert app.count("dispatch_errors WHERE attempt_count = 2 AND http_status IS NULL") == 10


@pytest.mark.slow
def test_a_commit_whose_answer_is_lost_is_not_stored_twice(app, serve, monkeypatch):
    exchange, lost = SweepStore.exchange, set()

    def losing_each_first_answer(store, batch):
        reply = exchange(store, batch)
        if batch.results and batch.number not in lost:
            lost.add(batch.number)
            raise psycopg.OperationalError
        return reply

    monkeypatch.setattr(SweepStore, "exchange", losing_each_first_answer)
    receiver = serve()
    keys = app.add_dispatches(receiver.url, 60)
    assert app.sweep() == {"delivered": 60}
    assert Counter(receiver.ids) == Counter(app.audited("delivered")) == Counter(keys)
    assert app.count("upkeep.dispatch_attempts") == 60


@pytest.mark.slow
def test_a_sweep_outlives_broken_connections(app, serve):
    def answer(_):
        if len(receiver.requests) % 50 == 0:
            app.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE datname = current_database() AND application_name = 'upkeep'"
            )
        return 200

    receiver = serve(answer)
    keys = app.add_dispatches(receiver.url, 220)
    assert app.sweep() == {"delivered": 220}
    assert sorted(receiver.ids) == sorted(keys)


@pytest.mark.slow
def test_a_sweep_that_cannot_renew_stops(app, serve):
    cut_off = threading.Event()

    def answer(_):
        if not cut_off.is_set():
            cut_off.set()
            app.cluster.execute(f"ALTER DATABASE {app.name} ALLOW_CONNECTIONS false")
            app.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE datname = current_database() AND application_name = 'upkeep'"
            )
        return 200

    receiver = serve(answer)
    app.configure(dispatch={"lease": "1s", "rate": 4})
    app.add_dispatches(receiver.url, 20)
    with pytest.raises(LeaseLostError):
        app.sweep()
    assert 1 <= len(receiver.requests) <= 5
