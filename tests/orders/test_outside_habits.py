import threading
from datetime import timedelta

import pytest

from orchestration.audit import Actor
from orchestration.common.errors import ServiceError
from orchestration.delivery.orders.backend import open_backend
from orchestration.delivery.orders.listing import list_eligible
from tests.support.helpers import eventually


def changed(app):
    return {key: each.result for key, each in app.reprocess().items() if each.result != "skipped"}


@pytest.mark.slow
def test_120_waiting_or_shipped_orders_do_not_hide_the_130_behind_them(app, outside, workflows):
    for n in range(250):
        outside.fail(f"O{n}", "first", retries=2 if n < 60 else 0)
        if 60 <= n < 120:
            outside.complete(f"O{n}")
    assert changed(app) == {f"O{n}": "restarted" for n in range(120, 250)}
    assert changed(app) == {}


def test_an_order_that_is_still_listed_after_it_moved_on_is_not_overdue(app, outside):
    for order in ("shipped", "picked", "stuck"):
        outside.fail(order, "first")
    outside.complete("shipped")
    outside.advance("picked", "picking")
    outside.pass_time(timedelta(days=1))
    [finding] = app.check("no_failed_order_is_overdue").values()
    assert finding.ids == ["stuck"]


def test_an_order_whose_failure_has_no_time_in_the_list_is_still_checked(app, outside):
    outside.fail("stuck", "first")
    outside.fail("shipped", "first")
    outside.complete("shipped")
    outside.pass_time(timedelta(days=1))
    outside.fail("new", "first")
    outside.omits = {"failedAt"}
    [finding] = app.check("no_failed_order_is_overdue").values()
    assert (finding.ids, finding.error) == (["stuck"], None)
    outside.omits = {"failedAt", "lastFailureAt"}
    [finding] = app.check("no_failed_order_is_overdue").values()
    assert (finding.passed, sorted(finding.ids)) == (False, ["new", "stuck"])
    assert "does not say when" in finding.error


def test_a_service_that_caps_its_list_is_searched_further_and_the_rest_reported(
    app, outside, workflows
):
    outside.most_listed = 2
    for order in "ABC":
        outside.fail(order, "first", retries=3)
    outside.fail("due", "first")
    assert changed(app) == {"due": "restarted", "(unlisted)": "error"}


@pytest.mark.slow
def test_the_check_is_not_green_unless_it_has_seen_every_failed_order(app, outside, serve):
    def look():
        return app.check("no_failed_order_is_overdue")["no_failed_order_is_overdue"]

    for number in range(100):
        outside.fail(f"O{number}", "first")
    assert look().passed
    for outside.most_listed in (0, 25, 50):
        assert f"counts 100 failed orders, and lists only {outside.most_listed}" in look().error
    outside.most_listed = None
    refusing = serve(lambda request: 400 if "limit=1000" in request.path else outside(request))
    app.configure(order_service_url=f"{refusing.url}/api/v1")
    assert "lists at most 100 failed orders, and may have more" in look().error


@pytest.mark.parametrize("action", ["retry-count", "reset"])
def test_an_answer_lost_after_the_write(app, outside, workflows, action):
    outside.fail("A", "first")
    outside.lose.add(action)
    assert changed(app) == {"A": "error"}
    assert changed(app) == {"A": "restarted"}
    assert outside.count("A") == 1
    assert len(workflows.requests) == 1


def test_a_lost_move_is_finished_although_its_repeat_answers_500(app, outside):
    outside.fail("A", "first", retries=5)
    outside.lose.add("dlq")
    assert [changed(app) for _ in range(3)] == [{"A": "error"}, {"A": "movedToDlq"}, {}]
    assert len(app.dead_letters()) == len(app.events("OrderMovedToDeadLetterQueue")) == 1


@pytest.mark.parametrize("status", ["received", "wave_assigned", "picking", "PACKED"])
def test_an_order_that_has_moved_on_since_its_failure_is_left_alone(
    app, outside, workflows, status
):
    outside.fail("A", "first")
    outside.advance("A", status)
    assert app.reprocess()["A"].reason == "it has moved on since its failure"
    assert outside.calls == {}
    assert app.messages() == []


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"status": "on_hold"}, "its status on_hold is unknown"), ({"updatedAt": None}, "updatedAt")],
)
def test_without_evidence_an_order_is_left_alone_and_people_are_told_once(
    app, outside, workflows, change, reason
):
    for order in "AB":
        outside.fail(order, "first")
        outside.orders[order] |= change
    with app.open() as upkeep:
        assert upkeep.jobs.reprocessing.has_work(30)
        assert reason in app.reprocess()["B"].reason
        assert not upkeep.jobs.reprocessing.has_work(30)
    [alert] = app.messages()
    assert reason in alert.body
    assert outside.calls == {}


@pytest.mark.parametrize("deleted", [range(150), range(50, 200), range(0, 200, 4)])
def test_a_page_that_is_filtered_after_its_limit(app, outside, deleted):
    for number in range(201):
        outside.fail(f"O{number}", "first")
        outside.orders[f"O{number}"]["deleted"] = number in deleted
    with app.database() as database, open_backend(database, app.settings, Actor("test")) as backend:
        page = list_eligible(backend.service, 5, ())
    assert len(page.failures) == 201 - len(deleted)
    assert page.hidden == 0


def test_a_500_that_is_kept_under_its_key_does_not_block_the_order(app, outside, workflows):
    outside.fail("A.1/ü", "first")
    outside.break_once.add("retry-count")
    assert changed(app) == {"A.1/ü": "error"}
    assert changed(app) == {"A.1/ü": "restarted"}
    assert outside.count("A.1/ü") == 1


@pytest.mark.slow
def test_other_kinds_of_failure_must_be_asked_for_and_doctor_says_so(
    app, outside, workflows, upkeep
):
    outside.fail("A", "first")
    outside.orders["A"]["failureStatus"] = "pack_timeout"
    assert changed(app) == {}
    assert "orders.failure_statuses" in upkeep("doctor").out
    app.configure(orders={"failure_statuses": ["pick_timeout", "pack_timeout"]})
    assert changed(app) == {"A": "restarted"}


def test_a_tick_does_not_wait_for_a_slow_service(app, serve):
    over = threading.Event()
    slow = serve(lambda _: over.wait(30) and 500)
    app.configure(order_service_url=slow.url, orders={"timeout": "1h"})
    with app.open() as upkeep:
        assert upkeep.jobs.reprocessing.has_work(0.2)
    eventually(lambda: slow.in_flight == 1, seconds=5)
    over.set()


def test_a_new_failure_counts_even_under_the_old_workflow_id(app, outside, workflows, wait):
    outside.fail("A", "first")
    changed(app)
    outside.fail("A", "first")
    wait(outside, minutes=6)
    assert changed(app) == {"A": "restarted"}


def test_an_order_cancelled_between_two_steps_is_not_restarted(app, outside, workflows):
    outside.fail("A", "first")
    outside.lose.add("retry-count")
    changed(app)
    outside.orders["A"]["status"] = "cancelled"
    assert changed(app) == {}
    assert outside.status("A") == "cancelled"
    assert workflows.requests == []


def test_a_line_that_cannot_be_read_is_an_error_for_that_order_alone(app, outside, workflows):
    for order in "AB":
        outside.fail(order, "first")
    outside.orders["A"]["orderId"] = None
    assert changed(app) == {"None": "error", "B": "restarted"}


def test_a_service_that_refuses_the_list_fails_the_run_and_pauses_orders(app, outside):
    app.configure(orders={"headers": {"X-Tenant": "wrong"}})
    with pytest.raises(ServiceError, match="HTTP 403"):
        app.reprocess()
    assert "orders are paused until" in app.reprocess()["(all)"].reason
    app.configure(orders={"headers": {"X-Tenant": "acme"}})
    with app.open("a person") as upkeep:
        assert upkeep.jobs.reprocessing.run() == []
    assert [alert.subject for alert in app.messages()] == ["ORDERS PAUSED", "ORDERS RECOVERED"]
