import json

import pytest

from orchestration.common.errors import ConflictError, ServiceError
from tests.support.order_services import OwnLedger


def dead_order(app, service):
    service.fail("A", "first", retries=5)
    app.reprocess()


def test_notes_never_reach_the_customer(app, service, upkeep):
    dead_order(app, service)
    assert upkeep("dlq", "resolve", "A", "--as", "cancelled", "--notes", "rude").status == 0
    [message] = app.messages("channel = 'customer'")
    assert json.loads(message.body)["reason"] == "The order could not be fulfilled."


def test_cancelling_cancels_the_order_and_tells_the_customer(app, service, serve):
    customer = serve()
    app.configure(customer_webhook_url=customer.url)
    dead_order(app, service)
    [outcome] = app.resolve("cancelled", "A", notes="a rude caller", customer_reason="sold out")
    app.deliver()
    assert outcome.error is None
    assert outcome.untold == []
    assert service.status("A") == "cancelled"
    assert [r.json for r in customer.requests] == [
        {"orderId": "A", "customerId": "C1", "reason": "sold out"}
    ]
    [entry] = app.dead_letters()
    assert entry.resolution == "cancelled"
    assert entry.resolved_by == "operator"


def test_tickets_and_customer_calls_that_are_switched_off_wait_for_no_channel(app, service):
    app.configure(outbox={"tickets": False, "customer_calls": False})
    dead_order(app, service)
    outcomes = [app.resolve(how, "A")[0] for how in ("escalated", "cancelled")]
    untold = {who.partition(":")[0] for each in outcomes for who in each.untold}
    assert untold & {"the manager", "the ticket system", "the customer"} == {"the manager"}
    assert service.status("A") == "cancelled"
    assert app.messages("channel IN ('ticket', 'customer')") == []
    assert len(app.messages("channel = 'mail'")) == 1


def test_an_escalated_order_can_still_be_cancelled_and_the_untold_are_named(app, service):
    dead_order(app, service)
    assert app.resolve("escalated", "A")[0].error is None
    [outcome] = app.resolve("cancelled", "A")
    assert outcome.untold[0] == "the customer: UPKEEP_CUSTOMER_WEBHOOK_URL is not set"
    assert service.status("A") == "cancelled"


@pytest.mark.slow
@pytest.mark.parametrize("service", ["ledger", "ledger over HTTP"], indirect=True)
def test_retry_die_again_retry_again(app, service, workflows, wait):
    dead_order(app, service)
    for _ in range(2):
        assert app.resolve("manual_retry", "A")[0].error is None
        for _ in range(5):
            service.fail("A", workflows.ids[-1])
            wait(service, days=1)
            app.reprocess()
    assert workflows.ids == [f"order-fulfillment-A-retry-{n}" for n in range(6, 16)]
    assert [entry.resolution for entry in app.dead_letters()] == [
        "manual_retry",
        "manual_retry",
        None,
    ]


def test_a_service_that_will_not_reset_leaves_the_entry_open(app, outside, workflows):
    dead_order(app, outside)
    [outcome] = app.resolve("manual_retry", "A")
    assert isinstance(outcome.error, ConflictError)
    assert "will not reset order A (409)" in str(outcome.error)
    assert app.dead_letters()[0].is_open
    assert outside.count("A") == 5
    assert workflows.requests == []
    assert not outside.orders["A"]["labelled"]
    outside.orders["A"]["status"] = "released"
    assert app.resolve("manual_retry", "A")[0].error is None
    assert len(workflows.requests) == 1
    assert outside.orders["A"]["labelled"]


def test_a_cancellation_whose_answer_is_lost_is_finished_by_the_job(app, outside):
    dead_order(app, outside)
    outside.lose.add("cancel")
    assert isinstance(app.resolve("cancelled", "A")[0].error, ServiceError)
    assert isinstance(app.resolve("escalated", "A")[0].error, ConflictError)
    app.reprocess()
    assert app.dead_letters()[0].resolution == "cancelled"
    assert outside.calls["A", "cancel"] == 1
    assert len(app.messages("channel = 'customer'")) == 1


def test_a_retry_whose_workflow_did_not_start_is_finished_by_the_job(app, workflows):
    dead_order(app, OwnLedger(app))
    workflows.answer = 503
    assert "reprocess_orders finishes it" in str(app.resolve("manual_retry", "A")[0].error)
    workflows.answer = 200
    app.reprocess()
    assert workflows.ids == ["order-fulfillment-A-retry-6"] * 2
    assert app.dead_letters()[0].resolution == "manual_retry"


def test_an_order_that_ships_after_all_closes_its_entry(app, outside):
    dead_order(app, outside)
    outside.complete("A")
    app.reprocess()
    assert app.dead_letters()[0].resolution == "recovered"
