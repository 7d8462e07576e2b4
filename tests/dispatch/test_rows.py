import threading
from datetime import timedelta

import pytest

from tests.support.application import ago, ahead
from tests.support.helpers import eventually

NULLABLE = "event_id error_message error_code http_status attempt_count max_attempts"


def causes(app):
    return {entry.item_id: entry.cause for entry in app.dead_letters()}


def test_null_in_any_column_means_its_default(app, serve):
    receiver = serve()
    columns = [*NULLABLE.split(), "last_attempt_at", "next_retry_at", "created_at"]
    keys = [app.add_dispatch(receiver.url, **{column: None}) for column in columns]
    keys.append(app.add_dispatch(receiver.url, **dict.fromkeys(columns)))
    app.sweep()
    assert sorted(receiver.ids) == sorted(keys)
    assert app.count("dispatch_errors WHERE attempt_count = 2 AND resolved_at IS NOT NULL") == 10


def test_rows_that_are_not_due_are_left_alone(app, serve):
    receiver = serve()
    app.add_dispatch(receiver.url, next_retry_at=ahead(minutes=1))
    app.add_dispatch(receiver.url, next_retry_at="infinity")
    app.add_dispatch(receiver.url, resolved_at=ago(days=1), attempt_count=3)
    assert app.sweep() == {}
    assert receiver.requests == []


def test_unusable_urls_are_dead_letters_at_no_cost(app, serve):
    urls = [
        None,
        "",
        " ",
        "no url",
        "http://",
        "file:///etc/passwd",
        "http://[::1",
        "http://a:99999/",
    ]
    bad = [app.add_dispatch(url) for url in urls]
    app.add_dispatch(f" {serve().url}/a b/ü ")
    assert app.sweep() == {"delivered": 1, "dead_lettered": len(bad)}
    assert causes(app) == dict.fromkeys(bad, "unusable_url")
    assert {entry.attempts for entry in app.dead_letters()} == {1}


def test_waits_grow_until_the_last_failure_makes_one_dead_letter_and_one_alert(app, serve):
    key = app.add_dispatch(serve(503).url, attempt_count=0)
    waits = []
    for _ in range(4):
        app.sweep()
        waits += app.column("SELECT next_retry_at - last_attempt_at FROM dispatch_errors")
        app.sql("UPDATE dispatch_errors SET next_retry_at = now()")
    assert waits[:3] == [timedelta(minutes=minutes) for minutes in (5, 10, 15)]
    [alert] = app.messages()
    assert alert.body.startswith("DISPATCH DEAD LETTER\n")
    for part in (
        "paid",
        "billing",
        "3/3",
        "exhausted",
        "A person must act",
        "/runs/",
        "dlq show DL-1",
    ):
        assert part in alert.body
    logged = app.sql(
        "SELECT attempt, http_status, run_id FROM upkeep.dispatch_attempts ORDER BY at"
    )
    assert {row.attempt: row.http_status for row in logged} == {1: 503, 2: 503, 3: 503}
    assert len({row.run_id for row in logged}) == 3
    assert app.audited("failed") == [key] * 3
    assert app.audited("dead_lettered") == [key]


@pytest.mark.parametrize("backoff", ["linear", "exponential"])
def test_a_count_of_1200_overflows_nothing(app, serve, backoff):
    app.configure(dispatch={"backoff": {"kind": backoff}})
    going = app.add_dispatch(serve(500).url, attempt_count=1200, max_attempts=2000)
    spent = app.add_dispatch(serve(500).url, attempt_count=1200)
    assert app.sweep() == {"failed": 1, "dead_lettered": 1}
    assert app.row("dispatch_errors", going).attempt_count == 1201
    assert [entry.item_id for entry in app.dead_letters()] == [spent]


@pytest.mark.slow
def test_5000_exhausted_rows_give_one_digest(app, serve):
    receiver, slack = serve(), serve()
    app.configure(slack_webhook_url=slack.url)
    app.add_dispatches(receiver.url, 5000, attempts=3)
    assert app.sweep() == {"dead_lettered": 5000}
    assert app.sweep() == {}
    app.deliver()
    [digest] = slack.requests
    assert digest.json["text"].startswith("DISPATCH DEAD LETTER: 5000 of them")
    assert receiver.requests == []


def test_max_age_holds_stale_rows_back_until_a_person_asks(app, serve):
    receiver = serve()
    app.configure(dispatch={"max_age": "1d"})
    fresh = app.add_dispatch(receiver.url, created_at=ago(hours=23))
    stale = app.add_dispatch(receiver.url, created_at=ago(hours=25))
    app.sweep()
    assert receiver.ids == [fresh]
    assert app.dead_letters()[0].cause == "too_old"
    app.resolve("manual_retry", "DL-1")
    app.sweep()
    assert receiver.ids == [fresh, stale]


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize(
    "change",
    [
        "UPDATE dispatch_errors SET resolved_at = now(), resolved_by = 'a person'",
        "UPDATE dispatch_errors SET attempt_count = 1, next_retry_at = '2999-01-01'",
        "DELETE FROM dispatch_errors",
    ],
)
def test_a_late_result_overwrites_nothing(app, serve, change, status):
    left = []

    def answer(_):
        app.sql(change)
        left.extend(app.sql("TABLE dispatch_errors"))
        return status

    app.add_dispatch(serve(answer).url, attempt_count=2)
    assert app.sweep() == {"late": 1}
    assert app.sql("TABLE dispatch_errors") == left
    assert app.dead_letters() == []


def test_a_result_waits_for_a_locked_row_and_blocks_no_other(app, serve):
    receiver = serve()
    locked, free = app.add_dispatches(receiver.url, 2)
    with app.connect() as other:
        other.execute("SELECT FROM dispatch_errors WHERE id = %s FOR UPDATE", [locked])
        sweeping = threading.Thread(target=app.sweep)
        sweeping.start()
        eventually(lambda: app.row("dispatch_errors", free).resolved_at)
    sweeping.join()
    assert app.row("dispatch_errors", locked).resolved_at
    assert len(receiver.requests) == 2


@pytest.mark.parametrize("refusal", ["RAISE 'no'", "RETURN NULL"])
def test_a_row_that_refuses_its_result_is_not_sent_without_end(app, serve, refusal):
    receiver = serve()
    keys = app.add_dispatches(receiver.url, 3)
    app.trigger("dispatch_errors", f"IF NEW.id = '{keys[1]}' THEN {refusal}; END IF")
    app.sweep()
    assert causes(app) == {keys[1]: "result_refused"}
    assert app.count("dispatch_errors WHERE resolved_at IS NULL") == 1
    assert len(receiver.ids) == 3


def test_an_error_is_cut_to_fit_its_column(app, serve):
    app.sql("ALTER TABLE dispatch_errors ALTER error_message TYPE varchar(8)")
    key = app.add_dispatch(serve(503).url)
    app.sweep()
    assert app.row("dispatch_errors", key).error_message == "HTTP 503"


def test_a_row_that_the_application_resolves_closes_its_entry(app):
    app.add_dispatch(None)
    app.sweep()
    app.sql("UPDATE dispatch_errors SET resolved_at = now()")
    assert app.sweep() == {"recovered": 1}
    [entry] = app.dead_letters()
    assert entry.resolution == "recovered"
    assert not entry.is_open


@pytest.mark.slow
def test_a_sweep_is_launched_ahead_of_a_retry_and_waits_for_it(app, serve):
    key = app.add_dispatch(serve().url, next_retry_at=(due := ahead(seconds=1.5)))
    with app.open() as upkeep:
        wanted, _ = upkeep.jobs.sweeps.wanted()
    assert wanted == 1
    assert app.sweep() == {"delivered": 1}
    assert app.row("dispatch_errors", key).resolved_at >= due
