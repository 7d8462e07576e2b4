import threading
import time

import pytest

from orchestration.delivery.webhooks import limits, sweep
from tests.support.helpers import eventually
from tests.support.processes import at_once


def slowly(_):
    time.sleep(0.01)
    return 204


@pytest.mark.slow
def test_four_sweeps_at_once_send_each_row_once_within_the_cap(app, serve):
    app.configure(dispatch={"max_sweeps": 4})
    receivers = [serve(slowly) for _ in range(5)]
    keys = [app.add_dispatches(receiver.url, 300) for receiver in receivers]
    results = at_once(*[app.sweep] * 4)
    assert [sorted(receiver.ids) for receiver in receivers] == list(map(sorted, keys))
    assert all(1 < receiver.most_in_flight <= 10 for receiver in receivers)
    assert sum(result.get("delivered", 0) for result in results) == 1500
    assert app.count("upkeep.sweeps") == app.count("upkeep.dispatch_queue") == 0


def test_a_cap_of_one_gives_strict_order_across_workflows(app, serve):
    receiver = serve()
    app.configure(dispatch={"receivers": {receiver.url.upper() + "/": {"concurrency": 1}}})
    for target in "ab":
        app.add_dispatches(receiver.url, 40, target)
    app.sql("UPDATE dispatch_errors SET created_at = now() - random() * interval '1 day'")
    app.sweep()
    assert receiver.ids == app.column("SELECT id::text FROM dispatch_errors ORDER BY created_at")
    assert receiver.most_in_flight == 1


@pytest.mark.slow
def test_a_rate_spaces_the_requests(app, serve):
    receiver = serve()
    app.configure(dispatch={"rate": 20})
    app.add_dispatches(receiver.url, 20)
    started = time.monotonic()
    app.sweep()
    assert len(receiver.requests) == 20
    assert all(request.at >= started + n / 20 for n, request in enumerate(receiver.requests))


def test_the_limit_caps_a_run(app, serve):
    receivers = [serve(), serve()]
    for receiver in receivers:
        app.add_dispatches(receiver.url, 50)
    assert app.sweep(limit=33) == {"delivered": 33}
    assert sum(len(receiver.requests) for receiver in receivers) == 33
    assert app.sweep() == {"delivered": 67}


@pytest.mark.slow
def test_the_time_budget_ends_a_run_and_loses_nothing(app, serve):
    receiver = serve()
    app.add_dispatches(receiver.url, 200)
    app.configure(dispatch={"time_budget": "1s", "rate": 10})
    assert app.sweep().get("delivered", 0) < 20
    app.configure(dispatch={"time_budget": None, "rate": None})
    app.sweep()
    assert len(receiver.ids) == len(set(receiver.ids)) == 200


def test_a_hanging_receiver_holds_up_nobody_and_no_transaction(app, serve):
    release = threading.Event()
    hanging, healthy = serve(lambda _: release.wait(60) and 200), serve()
    app.add_dispatches(hanging.url, 100)
    app.add_dispatches(healthy.url, 100)
    sweeping = threading.Thread(target=app.sweep)
    sweeping.start()
    try:
        eventually(lambda: app.count("dispatch_errors WHERE resolved_at IS NOT NULL") == 100)
        newcomer = app.add_dispatch(healthy.url)
        eventually(lambda: newcomer in healthy.ids)
        since = app.value("SELECT clock_timestamp()")
        older = (
            "SELECT FROM pg_stat_activity WHERE datname = current_database() AND xact_start < %s"
        )
        eventually(lambda: not app.value(f"SELECT EXISTS ({older})", since))
        assert hanging.in_flight == 10
    finally:
        release.set()
        sweeping.join()
    assert len(hanging.ids) == len(set(hanging.ids)) == 100


@pytest.mark.slow
def test_a_long_run_reports_progress_and_an_interrupt_stores_what_was_sent(app, serve, monkeypatch):
    def interrupt(so_far):
        if so_far["billing", "delivered"] >= 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(sweep, "_PROGRESS_SECONDS", 0.05)
    receiver = serve()
    app.configure(dispatch={"rate": 10})
    app.add_dispatches(receiver.url, 500)
    with pytest.raises(KeyboardInterrupt):
        app.sweep(progress=interrupt)
    assert 3 <= len(receiver.ids) < 500
    assert sorted(app.audited("delivered")) == sorted(receiver.ids)
    assert app.count("upkeep.sweeps") == 0


def test_more_receivers_than_are_served_at_once_are_all_served(app, serve):
    app.configure(dispatch={"max_receivers": 2})
    for _ in range(7):
        app.add_dispatches(serve().url, 5)
    assert app.sweep() == {"delivered": 35}


@pytest.mark.slow
def test_a_waiting_row_is_read_again_before_it_is_sent(app, serve):
    def answer(_):
        app.sql("UPDATE dispatch_errors SET resolved_at = now()")
        eventually(lambda: app.count("upkeep.dispatch_queue") == 1)
        return 200

    receiver = serve(answer)
    app.configure(dispatch={"concurrency": 1})
    app.add_dispatches(receiver.url, 2)
    app.sweep()
    assert len(receiver.requests) == 1


def test_large_payloads_take_turns_and_hold_up_no_small_one(app, serve, monkeypatch):
    monkeypatch.setattr(limits, "_MOST_PAYLOAD_BYTES", 100_000)
    small = serve()
    large = serve(lambda _: eventually(lambda: len(small.requests) == 20) and slowly(None))
    for size in [30_000] * 12 + [150_000]:
        app.add_dispatch(large.url, event_id=app.add("events", payload=f'"{"x" * size}"'))
    app.add_dispatches(small.url, 20)
    assert app.sweep() == {"delivered": 33}
    assert large.most_in_flight <= 3
