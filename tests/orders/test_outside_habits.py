import pytest

from orchestration.errors import ServiceError


def changed(app):
    return {key: each.result for key, each in app.reprocess().items() if each.result != "skipped"}


def test_120_waiting_or_shipped_orders_do_not_hide_the_130_behind_them(app, outside, workflows):
    for n in range(250):
        outside.fail(f"O{n}", "first", retries=2 if n < 60 else 0)
        if 60 <= n < 120:
            outside.complete(f"O{n}")
    assert changed(app) == {f"O{n}": "restarted" for n in range(120, 250)}
    assert changed(app) == {}


def test_a_service_that_caps_its_list_is_searched_further_and_the_rest_reported(
    app, outside, workflows
):
    outside.most_listed = 2
    for order in "ABC":
        outside.fail(order, "first", retries=3)
    outside.fail("due", "first")
    assert changed(app) == {"due": "restarted", "(unlisted)": "error"}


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


def test_an_order_that_someone_else_has_restarted_is_left_alone(app, outside, workflows):
    outside.fail("A", "first")
    outside.orders["A"]["status"] = "processing"
    assert changed(app) == {}
    assert outside.count("A") == 0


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


def test_a_service_that_refuses_the_list_fails_the_run(app, outside):
    app.configure(orders={"headers": {"X-Tenant": "wrong"}})
    with pytest.raises(ServiceError, match="HTTP 403"):
        app.reprocess()
