import re

import pytest

from orchestration.audit import Actor
from orchestration.outbox import Alert
from tests.support.application import ago, ahead
from tests.support.console import notice, words
from tests.support.order_services import OwnLedger

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.mark.slow
def test_all_that_match_are_resolved_once_and_what_died_after_the_preview_is_not(app, visit, serve):
    gone = serve(410).url
    for target in ("billing", "billing", MARKUP):
        app.add_dispatch(gone, target_workflow=target)
        app.sweep()
    kim = visit("kim", "operator")
    listing = kim.get("/dead-letters")
    assert MARKUP in words(listing)
    assert "<img src=x" not in listing.text
    assert "2 dead letters" in words(kim.get("/dead-letters?q=BILL&kind=dispatch"))
    assert "Nothing matches" in words(kim.get("/dead-letters?q=%25"))
    assert "Tick some" in kim.submit("/dead-letters/preview", resolution="cancelled").text

    dialog = kim.submit("/dead-letters/preview", resolution="cancelled", scope="all", q="bill")
    assert "Cancel 2 dead letters?" in words(dialog)
    app.add_dispatch(gone)
    app.sweep()
    answers = {notice(kim.confirm(dialog, notes=MARKUP)) for _ in range(2)}
    assert answers == {"Cancelled 2 dead letters."}
    assert [each.resolved_by for each in app.dead_letters()] == ["kim", "kim", None, None]
    assert len(app.audited("cancelled")) == 2
    entry = kim.get(f"/dead-letters/DL-{app.dead_letters()[0].id}")
    assert "Cancelled by kim" in words(entry)
    assert "HTTP 410 Gone, after" in words(entry)
    assert "<img src=x" not in entry.text


@pytest.mark.slow
def test_failing_items_of_all_kinds_are_listed_and_targets_are_controlled(app, visit, serve):
    key = app.add_dispatch(serve().url, next_retry_at=ahead(hours=1), http_status=503)
    OwnLedger(app).fail("A-1", "first")
    app.configure(outbox={"mail": "table"})
    texts = dict.fromkeys(["kind", "recipient", "subject", "body", "summary"], "private")
    message = app.add("upkeep.outbox", channel="mail", last_error="mailbox full", **texts)
    kim = visit("kim", "operator")
    listing = words(kim.get("/failing"))
    assert all(part in listing for part in ("3 items", "HTTP 503", "A-1", "mailbox full"))
    assert "private" not in listing + kim.get(f"/failing/item?kind=outbox&id={message}").text
    assert "1 item" in words(kim.get("/failing?cause=HTTP+503"))
    order = "/failing/item?kind=order&id=A-1"
    app.sql("UPDATE upkeep.orders SET failure_status = 'pick_timeout'")
    assert "Cause pick timeout" in words(kim.get(order))
    app.sql("UPDATE upkeep.orders SET failure_status = 'no mail for x@example.org'")
    assert "Cause unknown" in words(kim.get(order))

    notice(kim.confirm(kim.get("/targets/pause?target=billing"), reason="a move"))
    assert "billing is paused Paused by kim." in words(kim.get("/"))
    assert "kim: a move" in words(kim.get("/targets"))
    assert "paused by hand" in kim.submit("/targets/probe", target="billing").text
    assert "waits until its target resumes" in notice(kim.submit("/failing/retry", id=key))
    assert not app.sweep()
    notice(kim.submit("/targets/resume", target="billing"))
    assert app.sweep() == {"delivered": 1}
    assert "100% of 1" in words(kim.get("/targets"))


@pytest.mark.slow
def test_only_a_privacy_officer_sees_a_payload_or_an_answer_and_it_is_recorded(app, visit, serve):
    app.configure(dispatch={"targets": {"billing": {"keep_answer": True}}})
    event = app.add("events", payload='{"to": "x@example.org"}')
    key = app.add_dispatch(serve((410, b"unknown: y@example.org")).url, event_id=event)
    app.sweep()
    admin, officer = visit("admin", "admin"), visit("officer", "privacy_officer")
    assert "@example.org" not in admin.get("/dead-letters/DL-1").text
    with app.open() as upkeep:
        token = {"Authorization": f"Bearer {upkeep.tokens.add('pager', 'admin')}"}
    by_api = admin.get(admin.base_url.join(f"/dispatches/{key}"), headers=token)
    assert by_api.status_code == 200
    assert "@example.org" not in by_api.text
    assert admin.submit("/payload", kind="dispatch", id=key).status_code == 403
    assert app.audited("personal_data_viewed") == []
    shown = words(officer.submit("/payload", kind="dispatch", id=key))
    assert "x@example.org" in shown
    assert "unknown: y@example.org" in shown
    assert app.audited("personal_data_viewed") == [key]
    assert "There is none" in words(officer.submit("/payload", kind="outbox", id="no number"))


@pytest.mark.slow
def test_the_overview_names_what_needs_a_person_and_is_not_green_before_a_check(app, visit, serve):
    kim = visit("kim", "viewer")
    assert "No check has run yet" in words(kim.get("/"))
    app.check("no_purge_is_overdue")
    assert "Not all checks have run yet" in words(kim.get("/"))
    app.add_dispatch(serve(410).url)
    app.sweep()
    app.add_dispatch(None, next_retry_at=ago(hours=2))
    app.check()
    with app.open(Actor("reprocess_orders", "run-7")) as upkeep:
        upkeep.jobs.alerts.report_failed_run("it broke")
        upkeep.jobs.runs.audit_head()
    page = kim.get("/")
    for need in (
        "Dagster's daemon is silent",
        "The check no_dispatch_is_overdue is red",
        "The last run of reprocess_orders failed",
        "1 dead letter waits for a decision",
        "Failed attempts 1 Dead letters 1",
    ):
        assert need in words(page)
    assert app.settings.run_url("run-7") in page.text


def test_alerts_link_to_the_console_once_its_address_is_known(app):
    alert = Alert("ORDER DEAD LETTER", {"Entry": "DL-7"})
    assert "Console" not in alert.text(app.settings, Actor("job"))
    app.configure(console={"url": "https://upkeep.example.com"})
    link = "Console: https://upkeep.example.com/console/dead-letters/DL-7"
    assert link in alert.text(app.settings, Actor("job"))


@pytest.mark.slow
def test_an_order_shows_its_restarts_and_a_part_that_is_off_says_so(app, visit, serve):
    app.configure(order_restart_url=serve().url, jobs={"retry_dispatches": {"enabled": False}})
    OwnLedger(app).fail("A-1", "first")
    app.sql("UPDATE upkeep.orders SET failure_status = 'jammed', failed_at = now() - interval '1d'")
    app.reprocess()
    app.sql("UPDATE upkeep.orders SET status = 'failed'")
    kim = visit("kim", "viewer")
    assert "After jammed; it is running" in words(kim.get("/failing/item?kind=order&id=A-1"))
    assert "not in use: retry_dispatches is switched off" in words(kim.get("/targets"))
    assert kim.get("/").status_code == 200


@pytest.mark.slow
def test_failing_shows_upkeeps_last_attempt_and_the_pause(app, visit, serve):
    kim = visit("kim", "operator")
    app.add_dispatch(serve(410).url)
    app.sweep()
    app.add_dispatches(serve(401).url, 30)
    app.sql("UPDATE dispatch_errors SET http_status = 503")
    app.sweep()
    shown = words(kim.get("/failing"))
    assert (shown.count("HTTP 401"), shown.count("when its target resumes")) == (30, 30)
    assert "HTTP 503" not in shown
    dialog = kim.submit("/dead-letters/preview", resolution="manual_retry", numbers=1)
    assert "Nothing is sent to billing until it resumes" in notice(kim.confirm(dialog))


@pytest.mark.slow
def test_a_small_target_that_always_fails_is_named_and_each_page_tells_the_end(app, visit, serve):
    receiver = serve(lambda _: 200 if len(receiver.requests) > 2 else 500)
    kim = visit("kim", "operator")
    key = app.add_dispatches(receiver.url, 2, attempts=2)[0]
    page = f"/failing/item?kind=dispatch&id={key}"
    app.sweep()
    assert "billing fails each time" in words(kim.get("/"))
    assert "Is dead letter DL-" in words(kim.get(page))
    app.resolve("manual_retry", kind="dispatch")
    assert "Waits for its next attempt" in words(kim.get("/dead-letters/DL-1"))
    app.sweep()
    for address in (page, "/dead-letters/DL-1", "/dead-letters?state=resolved"):
        assert re.search(r"Delivered \( ?(now|\w+ seconds? ago) ?\)", words(kim.get(address)))
    assert "fails each time" not in words(kim.get("/"))
    assert kim.get(f"{page}x").status_code == 404


@pytest.mark.slow
def test_an_orders_cause_is_found_as_shown_its_end_is_told_and_its_note_stays_here(
    app, visit, serve
):
    app.configure(order_restart_url=serve().url, customer_webhook_url=serve().url)
    app.sql(
        "INSERT INTO upkeep.orders (order_id, status, content, retry_count, failure_status)"
        " VALUES ('a', 'failed', '{}', 5, 'pick_timeout'), ('b', 'failed', '{}', 0, 'other')"
    )
    app.reprocess()
    app.sql("UPDATE upkeep.orders SET status = 'completed' WHERE order_id = 'b'")
    kim = visit("kim", "operator")
    shown = words(kim.get("/failing/item?kind=order&id=b"))
    assert "workflow order-fulfillment-b-retry-1; it has completed" in shown
    assert "DL-1" in words(kim.get("/dead-letters?q=pick timeout"))
    dialog = kim.submit("/dead-letters/preview", resolution="cancelled", numbers=1)
    kim.confirm(dialog, notes="smells of fraud")
    [message] = app.messages("channel = 'customer'")
    assert "could not be fulfilled" in message.body


@pytest.mark.slow
def test_a_page_past_the_end_does_not_call_a_list_empty(visit):
    kim = visit("kim", "privacy_officer")
    for path in ("/failing", "/dead-letters", "/holds", "/requests", "/alerts"):
        assert "not that long" in words(kim.get(f"{path}?page=99"))
        assert "not that long" not in words(kim.get(path))
