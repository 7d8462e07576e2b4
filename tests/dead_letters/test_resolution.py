import re
import time

import httpx
import pytest

from orchestration.common.errors import ConflictError, UsageError
from tests.support.processes import at_once
from tests.support.servers import AUTHORIZED, running_api


def exhaust(app):
    while app.sweep():
        app.sql("UPDATE dispatch_errors SET next_retry_at = now()")


@pytest.mark.slow
def test_retry_die_again_retry_again(app, serve, upkeep):
    receiver = serve(500)
    key = app.add_dispatch(receiver.url)
    exhaust(app)
    app.resolve("manual_retry", key, notes="fixed, we hope")
    exhaust(app)
    receiver.answer = 200
    app.resolve("manual_retry", key)
    exhaust(app)
    shown = upkeep("dlq", "show", "DL-1", "--json").json
    assert [attempt["attempt"] for attempt in shown["attempts"]] == [2, 3, 4, 5, 6, 7]
    assert [step["action"] for step in shown["data"]["history"]] == ["opened", "manual_retry"] * 2
    assert app.row("dispatch_errors", key).max_attempts == 9
    assert len(app.messages()) == 2


def test_cancelling_resolves_the_row_in_that_persons_name(app):
    key = app.add_dispatch(None)
    app.sweep()
    app.resolve("cancelled", "dl-1", by="O'Operator %s")
    assert app.row("dispatch_errors", key).resolved_by == "O'Operator %s"
    assert (
        app.value("SELECT operator FROM upkeep.audit_records WHERE action = 'cancelled'")
        == "O'Operator %s"
    )


@pytest.mark.parametrize("language", ["de", "en"])
@pytest.mark.slow
def test_escalating_posts_a_ticket_mails_the_manager_and_keeps_the_entry_open(
    app, serve, mailbox, language
):
    tickets, box = serve(), mailbox()
    app.configure(**box.settings, manager_email="m@example.com", ticket_webhook_url=tickets.url)
    app.configure(outbox={"language": language})
    key = app.add_dispatch(None)
    app.sweep()
    [first], [second] = (app.resolve("escalated", key, notes="please look") for _ in range(2))
    app.deliver()
    assert first.untold == []
    assert isinstance(second.error, ConflictError)
    [ticket], [mail] = tickets.requests, box.mails
    assert (
        ticket.json.items()
        >= {"deadLetterId": "DL-1", "itemId": key, "notes": "please look"}.items()
    )
    assert "please look" in mail.get_content()
    assert app.resolve("cancelled", key)[0].error is None


def test_it_says_who_could_not_be_told(app):
    app.add_dispatch(None)
    app.sweep()
    [outcome] = app.resolve("escalated", "DL-1")
    assert [who.partition(":")[0] for who in outcome.untold] == ["the ticket system", "the manager"]


def test_of_two_people_at_once_one_is_refused(app):
    app.add_dispatch(None)
    app.sweep()
    outcomes = at_once(
        lambda: app.resolve("cancelled", "DL-1"), lambda: app.resolve("manual_retry", "DL-1")
    )
    assert {type(outcome.error) for [outcome] in outcomes} == {type(None), ConflictError}


def test_a_row_that_is_gone_fails_alone(app):
    keys = app.add_dispatches(None, 3)
    app.sweep()
    app.sql("DELETE FROM dispatch_errors WHERE id = %s", keys[1])
    outcomes = app.resolve("manual_retry", kind="dispatch")
    assert [outcome.entry.item_id for outcome in outcomes if outcome.error] == [keys[1]]


def test_an_empty_choice_is_not_taken_for_all(app):
    with pytest.raises(UsageError):
        app.resolve("cancelled")


@pytest.mark.slow
def test_a_bulk_retry_of_10000_keeps_the_receivers_limits(app, serve):
    receiver = serve(lambda _: time.sleep(0.001) or 200)
    app.configure(dispatch={"receivers": {receiver.url: {"concurrency": 4}}, "max_sweeps": 2})
    keys = app.add_dispatches(receiver.url, 10_000, attempts=3)
    app.add_dispatches(receiver.url, 5, target="other", attempts=3)
    app.sweep()
    assert not any(outcome.error for outcome in app.resolve("manual_retry", target="billing"))
    at_once(app.sweep, app.sweep)
    assert sorted(receiver.ids) == sorted(keys)
    assert receiver.most_in_flight == 4


@pytest.mark.parametrize("opened_by_the_release", [False, True])
def test_an_outage_is_replayed_by_the_time_of_the_original_events(
    app, upkeep, opened_by_the_release
):
    times = ["2026-03-01 12:59Z", "2026-03-01 13:00Z", "2026-03-02 22:59Z", "2026-03-02 23:00Z"]
    keys = [app.add_dispatch(None, created_at=at) for at in times]
    app.sweep()
    if opened_by_the_release:
        app.sql("UPDATE upkeep.dead_letters SET occurred_at = NULL")
        assert upkeep("migrate").status == 0
    resolve = ["dlq", "resolve", "--as", "manual_retry", "--yes"]
    assert upkeep(*resolve, "--from", "2026-03-01 14:00", "--to", "2026-03-02").status == 0
    assert sorted(app.audited("manual_retry")) == sorted(keys[1:3]), "Berlin is an hour ahead"
    assert "write a time as" in upkeep(*resolve, "--from", "yesterday").err
    assert "ends before" in upkeep(*resolve, "--from", "2026-03-02", "--to", "2026-03-01").err


def test_an_entry_has_its_status_its_attempts_and_its_events(app, serve, upkeep):
    key = app.add_dispatch(serve(502).url, attempt_count=2)
    app.sweep()
    assert re.search(r"exhausted +502", upkeep("dlq", "list").out)
    with running_api(app) as url:
        shown = httpx.get(f"{url}/dead-letter-queue/DL-1", headers=AUTHORIZED).json()
        app.resolve("cancelled", key)
        headers = AUTHORIZED | {"Last-Event-ID": "0"}
        stream = httpx.get(f"{url}/events?follow=false", headers=headers).text
    assert shown["data"]["lastStatus"] == shown["attempts"][0]["httpStatus"] == 502
    assert re.findall(r"event: (\w+)", stream) == ["DeadLetterOpened", "DeadLetterResolved"]
