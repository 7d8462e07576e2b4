"""The same scenarios against the ledger, directly and over HTTP, and against an outside service."""

import pytest

from orchestration.delivery.orders import attempts
from tests.support.processes import at_once


def results(app, **options):
    return {
        key: each.result
        for key, each in app.reprocess(**options).items()
        if each.result != "skipped"
    }


def workflow(number, order="A"):
    return f"order-fulfillment-{order}-retry-{number}"


def test_a_failed_order_is_restarted_once_and_then_left_alone(app, service, workflows, wait):
    app.configure(orders={"workflow_fields": {"tenant": "acme"}})
    service.fail("A", "first")
    assert results(app, dry_run=True) == {"A": "restarted"}
    assert app.reprocess()["A"].new_workflow_id == workflow(1)
    wait(service, days=1)
    assert results(app) == {}
    service.complete("A")
    assert results(app) == {}
    [start] = workflows.requests
    assert start.json["workflowId"] == workflow(1)
    assert (
        start.json["order"].items()
        >= {"orderId": "A", "customerId": "C1", "tenant": "acme"}.items()
    )
    assert service.count("A") == 1


@pytest.mark.slow
def test_six_failures_give_five_restarts_one_entry_and_one_event(app, service, workflows, wait):
    service.fail("A", "first")
    for number, minutes in enumerate([5, 10, 20, 40, 0], start=1):
        assert results(app) == {"A": "restarted"}
        service.fail("A", workflow(number))
        if minutes:
            wait(service, minutes=minutes - 1)
            assert results(app) == {}
            wait(service, minutes=1)
    assert results(app) == {"A": "movedToDlq"}
    assert results(app) == {}
    assert workflows.ids == [workflow(number) for number in range(1, 6)]
    [entry], [event] = app.dead_letters(), app.events("OrderMovedToDeadLetterQueue")
    assert entry.item_id == "A"
    assert entry.attempts == 5
    assert event["orderId"] == "A"
    assert event["retryCount"] == 5
    assert "@" not in entry.error + str(entry.details)
    assert [message.subject for message in app.messages()] == ["ORDER DEAD LETTER"]


@pytest.mark.parametrize("step", ["counted", "reset", "started"])
@pytest.mark.parametrize("recorded", [False, True])
def test_cut_off_at_any_step_there_is_one_increment_and_one_workflow(
    app, service, workflows, monkeypatch, step, recorded
):
    advance = attempts._advance

    def cut_off(lease, attempt, reached):
        if reached != step or recorded:
            advance(lease, attempt, reached)
        if reached == step:
            raise KeyboardInterrupt

    service.fail("A", "first")
    with monkeypatch.context() as patch:
        patch.setattr(attempts, "_advance", cut_off)
        with pytest.raises(KeyboardInterrupt):
            app.reprocess()
    assert results(app) == {"A": "restarted"}
    assert results(app) == {}
    assert service.count("A") == 1
    assert set(workflows.ids) == {workflow(1)}
    assert app.audited("restarted") == ["A"]


@pytest.mark.slow
def test_runs_at_once_restart_each_order_once(app, service, workflows):
    orders = [f"A{n}" for n in range(6)]
    for order in orders:
        service.fail(order, "first")
    at_once(*[app.reprocess] * 3)
    assert sorted(workflows.ids) == [workflow(1, order) for order in orders]
    assert {service.count(order) for order in orders} == {1}


def test_one_orders_error_does_not_stop_the_rest(app, service, workflows):
    workflows.answer = lambda request: 500 if request.id == workflow(1) else 200
    for order in ("A", "B ü?#"):
        service.fail(order, "first")
    assert results(app) == {"A": "error", "B ü?#": "restarted"}
    workflows.answer = 200
    assert results(app) == {"A": "restarted"}
    assert service.count("A") == 1


def test_with_no_way_to_start_a_workflow_nothing_is_touched(app, service):
    service.fail("A", "first")
    before = service.status("A")
    assert "UPKEEP_ORDER_RESTART_URL" in app.reprocess()["A"].reason
    assert service.count("A") == 0
    assert service.status("A") == before


def test_the_limit_and_the_numbers_go_on_from_the_services_count(app, service, workflows, wait):
    for order in "AB":
        service.fail(order, "first", retries=3)
    wait(service, hours=1)
    assert results(app, limit=1) == {"A": "restarted"}
    assert workflows.ids == [workflow(4)]
