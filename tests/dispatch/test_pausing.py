"""A fault of the path pauses it, costs its rows nothing, and raises one alert."""

import itertools
import time
from datetime import timedelta

import pytest

from tests.support.helpers import free_port
from tests.support.servers import raw, tls

PROBE_NOW = "UPDATE upkeep.failing_paths SET next_probe_at = now() WHERE paused_at IS NOT NULL"
A_DAY_LATER = (
    "UPDATE upkeep.failing_paths SET next_probe_at = now(), paused_at = now() - interval '1 day';"
    "DELETE FROM upkeep.throttled_targets"
)
ALL_DUE = "UPDATE dispatch_errors SET next_retry_at = now()"
TWO_LENGTHS = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nContent-Length: 2\r\n\r\nok"
PAUSED, RECOVERED = "DISPATCH TARGET PAUSED", "DISPATCH TARGET RECOVERED"


@pytest.fixture
def paused(app, serve):
    """A receiver whose target `down` has 50 rows waiting behind a pause."""
    receiver = serve(lambda request: 404 if request.path == "/down" else 200)
    app.configure(dispatch={"concurrency": 1})
    app.add_dispatches(f"{receiver.url}/down", 50, "down")
    app.add_dispatches(f"{receiver.url}/up", 50, "up")
    assert app.sweep()["delivered"] == 50
    receiver.requests.clear()
    return receiver


def headlines(app):
    return [message.subject for message in app.messages()]


def attempt_counts(app):
    return set(app.column("SELECT attempt_count FROM dispatch_errors WHERE resolved_at IS NULL"))


@pytest.mark.parametrize(
    ("answer", "rows", "cause"),
    [
        (401, 300, "HTTP 401 Unauthorized"),
        (401, 1, "HTTP 401 Unauthorized"),
        (403, 3, "HTTP 403 Forbidden"),
        (400, 60, "HTTP 400 Bad Request"),
        (502, 60, "HTTP 502 Bad Gateway"),
        (None, 60, "the connection was closed before an answer"),
        (raw(TWO_LENGTHS), 3, "the answer was not valid HTTP"),
        ("closed port", 3, "the connection was refused or could not be made"),
        ("unknown authority", 3, "the TLS certificate was not accepted"),
        ("no TLS", 3, "the TLS handshake failed"),
    ],
)
def test_a_broken_path_costs_no_row_its_last_attempt(app, serve, answer, rows, cause):
    url = {
        "closed port": lambda: f"http://127.0.0.1:{free_port()}",
        "unknown authority": lambda: serve(context=tls()).url,
        "no TLS": lambda: serve().url.replace("http:", "https:"),
    }.get(answer, lambda: serve(answer).url)()
    app.add_dispatches(url, rows, attempts=2)
    app.sweep()
    assert app.dead_letters() == []
    assert attempt_counts(app) == {2}
    [alert], [event] = app.messages(), app.events("TargetPaused")
    assert alert.subject == PAUSED
    assert f"Cause: {cause}\n" in alert.body
    assert event.items() >= {"kind": "dispatch", "target": "billing", "cause": cause}.items()


def test_a_pause_alerts_once_and_spares_the_neighbours(app, paused):
    app.add_dispatches(f"{paused.url}/down", 5, "down")
    app.add_dispatches(f"{paused.url}/up", 5, "up")
    assert app.sweep() == {"delivered": 5}
    assert headlines(app) == [PAUSED]


@pytest.mark.slow
def test_probes_try_other_rows_slow_down_and_cost_no_attempts(app, paused):
    tried, waits = app.audited("path_failed") + app.audited("probe_failed"), []
    for _ in range(5):
        waits += app.column("SELECT next_probe_at - now() FROM upkeep.failing_paths")
        app.sql(PROBE_NOW)
        assert app.sweep() == {"probe_failed": 1}
    assert [round(wait / timedelta(minutes=1)) for wait in waits] == [1, 2, 4, 8, 15]
    assert len(set(paused.ids) - set(tried)) == 5
    assert attempt_counts(app) == {1}


def test_a_good_probe_resumes_the_target(app, paused):
    paused.answer = 200
    app.sql(PROBE_NOW)
    assert app.sweep() == {"delivered": 50}
    assert headlines(app) == [PAUSED, RECOVERED]
    assert len(app.events("TargetResumed")) == 1
    assert app.count("upkeep.failing_paths") == 0


def test_an_outage_that_is_over_by_the_first_probe_costs_and_alerts_nothing(app, serve):
    receiver = serve(lambda _: 500 if len(receiver.requests) <= 20 else 200)
    app.configure(dispatch={"concurrency": 1})
    app.add_dispatches(receiver.url, 40, attempts=2)
    assert app.sweep() == {"path_failed": 20, "delivered": 40}
    assert app.messages() == []


def test_answers_to_requests_from_before_an_outage_do_not_end_it(app, serve):
    def answer(_):
        if next(numbers) >= 9:
            return 503
        time.sleep(0.4)
        return 200

    numbers = itertools.count()
    app.add_dispatches(serve(answer).url, 60, attempts=2)
    assert app.sweep()["delivered"] == 9
    assert headlines(app) == [PAUSED]


def test_rows_for_a_deleted_url_do_not_hold_up_those_for_another(app, serve):
    receiver = serve(lambda request: 200 if request.path == "/alive" else 404)
    app.add_dispatches(f"{receiver.url}/deleted", 200)
    app.add_dispatches(f"{receiver.url}/alive", 3)
    middle = "SELECT created_at FROM dispatch_errors ORDER BY 1 OFFSET 150 LIMIT 1"
    app.sql(f"UPDATE dispatch_errors SET created_at = ({middle}) WHERE webhook_url ~ 'alive'")
    assert app.sweep()["delivered"] == 3


@pytest.mark.parametrize("status", [500, 401])
def test_old_rows_that_always_fail_pay_for_it_and_the_good_ones_go_through(app, serve, status):
    receiver = serve(lambda request: status if request.id in bad else 200)
    keys = app.add_dispatches(receiver.url, 110, attempts=2)
    bad = set(keys[:60])
    assert app.sweep()["delivered"] == 50
    assert {entry.item_id for entry in app.dead_letters()} == bad
    assert PAUSED not in headlines(app)


def test_failures_over_several_runs_are_refunded_and_their_dead_letters_withdrawn(app, serve):
    receiver = serve(500)
    app.add_dispatches(receiver.url, 8)
    assert app.sweep() == {"failed": 8}
    app.sql(ALL_DUE)
    assert app.sweep() == {"failed": 8, "dead_lettered": 8}
    app.add_dispatches(receiver.url, 4)
    assert app.sweep() == {"path_failed": 4, "probe_failed": 1}
    assert attempt_counts(app) == {1}
    assert {entry.resolution for entry in app.dead_letters()} == {"recovered"}
    assert len(app.audited("refunded")) == 8
    receiver.answer = 200
    app.sql(PROBE_NOW)
    assert app.sweep() == {"delivered": 12}


def test_an_answer_about_the_row_itself_ends_a_run_of_failures(app, serve):
    receiver = serve(lambda _: 500 if len(receiver.requests) % 20 else 422)
    app.configure(dispatch={"concurrency": 1})
    app.add_dispatches(receiver.url, 60)
    assert app.sweep() == {"failed": 60}


def test_after_a_day_each_row_is_tried_once_more_and_given_up(app, paused):
    app.sql(A_DAY_LATER)
    assert app.sweep() == {"probe_failed": 50, "dead_lettered": 50}
    assert len(set(paused.ids)) == 50
    assert {entry.cause for entry in app.dead_letters()} == {"target_down"}
    assert {entry.attempts for entry in app.dead_letters()} == {1}
    assert app.count("upkeep.failing_paths") == 0


def test_no_row_is_given_up_that_would_go_through(app, paused):
    good = app.value("SELECT id::text FROM dispatch_errors WHERE resolved_at IS NULL OFFSET 35")
    paused.answer = lambda request: 200 if request.id == good else 404
    app.sql(A_DAY_LATER)
    app.sweep()
    assert app.row("dispatch_errors", good).resolved_at


def test_where_no_row_could_go_through_one_probe_gives_all_up(app):
    app.add_dispatches(f"http://127.0.0.1:{free_port()}", 30)
    app.sweep()
    app.sql(A_DAY_LATER)
    assert app.sweep() == {"probe_failed": 1, "dead_lettered": 30}
    assert app.count("upkeep.failing_paths") == 0


@pytest.mark.parametrize("where", ["another receiver", "the same receiver", "resolved"])
def test_a_pause_ends_when_its_rows_are_corrected(app, paused, serve, where):
    url = serve().url if where == "another receiver" else f"{paused.url}/up"
    change = "resolved_at = now()" if where == "resolved" else f"webhook_url = '{url}'"
    app.sql(f"UPDATE dispatch_errors SET {change} WHERE resolved_at IS NULL")
    assert app.sweep() == ({} if where == "resolved" else {"delivered": 50})
    assert headlines(app) == [PAUSED, RECOVERED]
    assert app.count("upkeep.failing_paths") == 0


def test_switching_pausing_off_ends_a_pause(app, paused):
    app.configure(dispatch={"pausing": {"enabled": False}})
    assert app.sweep() == {"failed": 50}


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_holds_the_whole_receiver_once_two_targets_have_got_it(app, serve, status):
    receiver = serve((status, b"", {"Retry-After": "3600"}))
    app.configure(dispatch={"concurrency": 1})
    app.add_dispatches(receiver.url, 30, attempts=2)
    for target in ("second", "third"):
        app.add_dispatch(receiver.url, target_workflow=target)
    assert app.sweep() == {"path_failed": 2}
    assert app.sweep() == {}
    assert headlines(app) == [PAUSED] * 2
    wait = app.value("SELECT next_probe_at - now() FROM upkeep.failing_paths")
    assert round(wait / timedelta(minutes=1)) == 60


@pytest.mark.parametrize("pausing", [True, False])
def test_one_targets_429_holds_back_no_other_on_its_host(app, serve, pausing):
    receiver = serve(lambda r: (429, b"", {"Retry-After": "3600"}) if r.path == "/full" else 200)
    app.configure(dispatch={"concurrency": 1, "pausing": {"enabled": pausing}})
    app.add_dispatches(f"{receiver.url}/full", 30, "full")
    app.add_dispatches(f"{receiver.url}/free", 30, "free")
    assert app.sweep() == {"path_failed" if pausing else "failed": 1, "delivered": 30}


@pytest.mark.slow
def test_a_rate_limit_is_waited_out_in_order_and_without_an_alert(app, serve):
    def limited(request):
        if len(receiver.requests) % 16 == 0:
            refused.append(request)
            return 429, b"", {"Retry-After": "0.4"}
        return 200

    receiver, refused = serve(limited), []
    app.configure(dispatch={"concurrency": 1})
    keys = app.add_dispatches(receiver.url, 40, attempts=2)
    assert app.sweep() == {"delivered": 40, "path_failed": 2}
    assert [request.id for request in receiver.requests if request not in refused] == keys
    for request in refused:
        following = receiver.requests[receiver.requests.index(request) + 1]
        assert following.at - request.at >= 0.4
    assert app.messages() == []
