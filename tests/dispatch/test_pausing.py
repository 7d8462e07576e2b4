from datetime import timedelta

import pytest

PROBE_NOW = "UPDATE upkeep.failing_targets SET next_probe_at = now()"


@pytest.fixture
def paused(app, serve):
    """A receiver whose workflow `down` has 30 rows waiting behind a pause."""
    receiver = serve(lambda request: 404 if request.path == "/down" else 200)
    app.configure(dispatch={"concurrency": 1})
    app.add_dispatches(f"{receiver.url}/down", 50, "down")
    app.add_dispatches(f"{receiver.url}/up", 50, "up")
    assert app.sweep() == {"failed": 20, "delivered": 50}
    receiver.requests.clear()
    return receiver


def headlines(app):
    return [message.subject for message in app.messages()]


def test_a_pause_alerts_once_and_spares_the_neighbours(app, paused):
    app.add_dispatches(f"{paused.url}/down", 5, "down")
    app.add_dispatches(f"{paused.url}/up", 5, "up")
    assert app.sweep() == {"delivered": 5}
    assert headlines(app) == ["DISPATCH TARGET PAUSED"]


def test_probes_rotate_slow_down_and_cost_no_attempts(app, paused):
    waits = []
    for _ in range(5):
        waits += app.column("SELECT next_probe_at - now() FROM upkeep.failing_targets")
        app.sql(PROBE_NOW)
        assert app.sweep() == {"probe_failed": 1}
    assert [round(wait / timedelta(minutes=1)) for wait in waits] == [1, 2, 4, 8, 15]
    assert len(set(paused.ids)) == 5
    assert app.count("dispatch_errors WHERE attempt_count = 1") == 30


def test_a_good_probe_resumes_the_target(app, paused):
    paused.answer = 200
    app.sql(PROBE_NOW)
    assert app.sweep() == {"delivered": 30}
    assert headlines(app) == ["DISPATCH TARGET PAUSED", "DISPATCH TARGET RECOVERED"]
    assert app.count("upkeep.failing_targets") == 0


def test_after_a_day_the_rows_become_dead_letters(app, paused):
    app.sql(f"{PROBE_NOW}, paused_at = now() - interval '24 hours'")
    assert app.sweep() == {"probe_failed": 1, "dead_lettered": 30}
    assert {(entry.cause, entry.attempts) for entry in app.dead_letters()} == {("target_down", 1)}


def test_switching_pausing_off_ends_a_pause(app, paused):
    app.configure(dispatch={"pausing": {"enabled": False}})
    assert app.sweep() == {"failed": 30}


def test_a_streak_spans_runs(app, serve):
    app.configure(dispatch={"concurrency": 1})
    app.add_dispatches(serve(500).url, 30)
    assert (app.sweep(limit=15), app.sweep()) == ({"failed": 15}, {"failed": 5})


def test_an_answer_about_the_row_itself_breaks_the_streak(app, serve):
    receiver = serve(lambda _: 500 if len(receiver.requests) % 20 else 400)
    app.configure(dispatch={"concurrency": 1})
    app.add_dispatches(receiver.url, 60)
    assert app.sweep() == {"failed": 60}
