import json
import re

from orchestration.audit.events import Event, publish


def emit(tx, name):
    publish(tx, [Event("Happened", {"name": name})])


def catch_up(api, last):
    text = api.get("/events?follow=false", headers={"Last-Event-ID": last}).text
    names = [json.loads(data)["name"] for data in re.findall(r"^data: (.*)$", text, re.MULTILINE)]
    return names, re.findall(r"^id: (\d+)$", text, re.MULTILINE)[-1]


def test_a_client_that_reconnects_misses_nothing_though_commits_are_out_of_order(app, api):
    with app.database() as slow, slow.transaction() as open_tx, app.database() as quick:
        emit(open_tx, "began first")
        with quick.transaction() as tx:
            emit(tx, "committed\n\nfirst")
        names, last = catch_up(api, "0")
    assert names == ["committed\n\nfirst"]
    assert catch_up(api, last) == (["began first"], "2")


def test_a_new_client_gets_what_happens_from_now_on_and_listeners_a_notification(app, api):
    with app.database() as database, app.connect(autocommit=True) as listener:
        with database.transaction() as tx:
            emit(tx, "before")
        listener.execute("LISTEN upkeep_events")
        with api.stream("GET", "/events") as stream:
            with database.transaction() as tx:
                emit(tx, "after")
            lines = stream.iter_lines()
            assert [next(lines) for _ in range(5)] == [
                "id: 1",
                "",
                "id: 2",
                "event: Happened",
                'data: {"name": "after"}',
            ]
        assert len(list(listener.notifies(timeout=10, stop_after=1))) == 1


def test_a_gap_is_never_passed_over_in_silence(app, api):
    with app.database() as database, database.transaction() as tx:
        for name in "abc":
            emit(tx, name)
    catch_up(api, "0")
    app.sql("DELETE FROM upkeep.events WHERE number < 3")
    lasts = ("1", "2", "3", "4", "x", "9" * 30)
    statuses = [
        api.get("/events?follow=false", headers={"Last-Event-ID": last}).status_code
        for last in lasts
    ]
    assert statuses == [410, 200, 200, 410, 422, 422]
