"""While workflows cannot be started, orders wait, and none loses a retry."""

import pytest

from orchestration.audit import Actor

PROBE_NOW = "UPDATE upkeep.failing_paths SET next_probe_at = now()"
ORDERS = "ABCDEFG"

pytestmark = pytest.mark.parametrize("service", ["ledger", "outside"], indirect=True)


@pytest.fixture
def failed(service):
    for order in ORDERS:
        service.fail(order, "first")


def results(app):
    return {key: each.result for key, each in app.reprocess().items() if each.result != "skipped"}


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "tried"), [(401, "A"), (502, "ABCDE")])
def test_a_broken_webhook_pauses_orders_with_one_alert(
    app, service, failed, workflows, answer, tried
):
    workflows.answer = answer
    assert results(app) == dict.fromkeys(tried, "error")
    assert results(app) == {}
    with app.open(Actor("reprocess_orders")) as upkeep:
        assert not upkeep.jobs.reprocessing.has_work(30)
    app.sql(PROBE_NOW)
    assert list(results(app).values()) == ["error"]
    [alert] = app.messages()
    assert f"Cause: The restart webhook answered HTTP {answer}" in alert.body

    workflows.answer = 200
    app.sql(PROBE_NOW)
    assert results(app) == dict.fromkeys(ORDERS, "restarted")
    assert {service.count(order) for order in ORDERS} == {1}
    assert app.messages()[-1].subject == "ORDERS RECOVERED"


@pytest.mark.slow
def test_after_a_day_they_are_dead_letters_and_a_retry_keeps_the_workflow_id(
    app, service, failed, workflows
):
    workflows.answer = 401
    app.reprocess()
    app.sql(f"{PROBE_NOW}, paused_at = now() - interval '1 day'")
    assert results(app) == dict.fromkeys(ORDERS, "movedToDlq")
    assert {entry.cause for entry in app.dead_letters()} == {"target_down"}
    workflows.answer = 200
    assert results(app) == {}
    assert app.resolve("manual_retry", "A")[0].error is None
    assert app.resolve("cancelled", "B")[0].error is None
    assert results(app) == {}
    assert {key for key in workflows.ids if "-A-" in key} == {"order-fulfillment-A-retry-1"}
    assert service.count("A") == 1
    assert service.status("B") == "cancelled"


def test_only_orders_that_have_ended_are_pruned(app, service, workflows):
    for order in "AB":
        service.fail(order, "first")
    app.reprocess()
    service.complete("A")
    app.reprocess()
    app.configure(history={"working_data": "1ms"})
    with app.open() as upkeep:
        upkeep.jobs.runs.prune()
    assert app.column("SELECT order_id FROM upkeep.order_attempts") == ["B"]
    assert "A" not in app.column("SELECT order_id FROM upkeep.orders")
    assert results(app) == {}
