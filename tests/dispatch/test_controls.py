"""What a person can do about targets and failing rows, by command and over the API."""

import threading
import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.application import ago, ahead
from tests.support.helpers import eventually
from tests.support.servers import AUTHORIZED, running_api


@pytest.fixture
def api(app):
    with running_api(app) as url, httpx.Client(base_url=url, headers=AUTHORIZED) as client:
        yield client


def operators(app, action):
    return app.column("SELECT operator FROM upkeep.audit_records WHERE action = %s", action)


@pytest.mark.slow
def test_a_pause_by_hand_holds_one_target_and_never_gives_up(app, serve, upkeep, instance):
    receiver = serve()
    app.add_dispatches(receiver.url, 3)
    other = app.add_dispatch(receiver.url, target_workflow="other")
    assert (
        upkeep("target", "pause", "billing", "--reason", "ask a@b.example", "--by", "Kim").status
        == 0
    )
    app.sql("UPDATE upkeep.manual_pauses SET paused_at = now() - interval '1 year'")
    assert app.sweep() == {"delivered": 1}
    assert receiver.ids == [other]
    assert "Paused, with 3 rows waiting: billing." in upkeep("run", "retry_dispatches").out
    assert "by Kim since" in upkeep("target", "show", "billing").out
    assert upkeep("status", "--json").json["pauses"][0]["target"] == "billing"
    assert "already paused" in upkeep("target", "pause", "billing", "--reason", "again").err
    assert "paused by hand" in upkeep("target", "probe", "billing").err

    assert "3 rows due" in upkeep("target", "resume", "billing", "--by", "Sam").out
    assert app.sweep() == {"delivered": 3}
    assert operators(app, "target_paused") == ["Kim"]
    assert operators(app, "target_resumed") == ["Sam"]
    assert app.events("TargetPaused")[0]["cause"] == "ask [address]"
    assert app.events("TargetResumed")[0]["by"] == "Sam"


def test_a_pause_stops_a_sweep_that_is_running(app, serve):
    receiver = serve(lambda _: time.sleep(0.05) or 200)
    app.configure(dispatch={"concurrency": 1})
    app.add_dispatches(receiver.url, 1000)
    sweeping = threading.Thread(target=app.sweep)
    sweeping.start()
    eventually(lambda: receiver.requests)
    with app.open() as upkeep:
        upkeep.targets.pause("billing", "a release")
    sweeping.join()
    assert len(app.audited("delivered")) == len(receiver.requests) < 100


def test_a_misspelt_target_or_a_missing_reason_is_refused(app, upkeep):
    app.add_dispatch(None)
    assert "did you mean billing?" in upkeep("target", "pause", "biling", "--reason", "x").err
    assert upkeep("target", "pause", "billing", "--reason", " ").status == 2
    assert "is not paused" in upkeep("target", "resume", "billing").err
    assert "nothing to probe" in upkeep("target", "probe", "billing").err
    assert app.count("upkeep.manual_pauses") == 0


@pytest.mark.parametrize("action", ["probe", "resume"])
@pytest.mark.slow
def test_a_person_need_not_wait_for_the_next_probe(app, serve, api, action):
    receiver = serve((429, b"", {"Retry-After": "3600"}))
    app.add_dispatches(receiver.url, 3, target="a/b c")
    app.sweep()
    receiver.answer = 200
    [listed] = api.get("/targets").json()["data"]
    assert listed["state"] == "paused"
    assert listed["pauses"][0]["cause"] == "HTTP 429 Too Many Requests"
    assert api.post(f"/targets/a/b c/{action}", json={"by": "Kim"}).status_code == 200
    assert app.sweep() == {"delivered": 3}
    assert api.get("/targets/a%2Fb c").json()["data"]["state"] == "sending"
    assert len(app.events("TargetResumed")) == 1


@pytest.mark.slow
def test_the_api_pauses_once_for_each_key(app, api):
    app.add_dispatch(None)
    request = {"json": {"by": "Kim", "reason": "a release"}, "headers": {"Idempotency-Key": "1"}}
    first, second = (api.post("/targets/billing/pause", **request) for _ in range(2))
    assert first.json() == second.json()
    assert first.json()["data"]["state"] == "paused_by_hand"
    assert api.post("/targets/billing/pause", json=request["json"]).status_code == 409
    assert api.get("/targets/unknown").status_code == 404


def test_show_gives_backlog_age_success_rate_latency_and_the_last_cause(app, serve, upkeep):
    app.add_dispatches(serve(lambda _: time.sleep(0.05) or 200).url, 3)
    app.add_dispatch(serve(422).url)
    app.sweep()
    app.add_dispatch(None, next_retry_at=ago(minutes=10))
    shown = upkeep("target", "show", "billing", "--json").json["data"]
    expected = {"backlog": 1, "scheduled": 1, "requests": 4, "successRate": 0.75}
    assert shown.items() >= expected.items()
    assert shown["oldestDueSeconds"] >= 600
    assert shown["medianMs"] >= 50
    assert shown["lastCause"].startswith("HTTP 422")
    assert "75%" in upkeep("target", "list").out


@pytest.mark.slow
def test_a_failing_row_is_listed_shown_and_retried_without_its_url(app, serve, upkeep, api):
    receiver = serve(500)
    url = receiver.url.replace("//", "//u:CANARY@") + "/CANARY"
    key = app.add_dispatch(url, error_message="CANARY", created_at="-infinity")
    dead = app.add_dispatch(None)
    app.sweep()
    page, one = api.get("/dispatches"), api.get(f"/dispatches/{key}")
    [listed] = page.json()["data"]
    expected = {"id": key, "receiver": receiver.url, "state": "scheduled", "lastStatus": 500}
    assert listed.items() >= expected.items()
    assert [attempt["httpStatus"] for attempt in one.json()["attempts"]] == [500]
    printed = upkeep("dispatch", "list").out + upkeep("dispatch", "show", key).out
    assert "1 of 1 dispatch." in printed
    assert "CANARY" not in page.text + one.text + printed

    assert "upkeep dlq resolve DL-1" in upkeep("dispatch", "retry", key, dead).err
    assert "there is no dispatch 17" in upkeep("dispatch", "retry", "17").err
    assert upkeep("dispatch", "retry").status == 2
    assert app.audited("retry_requested") == []
    assert upkeep("dispatch", "retry", key, "--json").json["madeDue"] == [key]
    receiver.answer = 200
    assert app.sweep() == {"delivered": 1}
    assert app.audited("retry_requested") == [key]
    assert app.events("DispatchRetryRequested")[0]["dispatchId"] == key


def test_all_rows_of_a_target_can_be_retried(app, api):
    key = app.add_dispatch(None, next_retry_at=ahead(hours=1))
    app.add_dispatch(None, next_retry_at=ahead(hours=1), target_workflow="other")
    done = api.post("/dispatches/due-now", json={"by": "Kim", "target": "billing"}).json()
    assert done["madeDue"] == [key]
    assert operators(app, "retry_requested") == ["Kim"]


@pytest.mark.slow
def test_metrics_by_target_have_bounded_labels(app, serve, api):
    receiver = serve()
    app.add_dispatches(receiver.url, 2, target="z")
    app.sweep()
    for number in range(70):
        app.add_dispatch(receiver.url, target_workflow=f'"{number}\n')
    families = {
        each.name: each for each in text_string_to_metric_families(api.get("/metrics").text)
    }
    backlog = {s.labels["target"]: s.value for s in families["upkeep_target_backlog"].samples}
    assert len(backlog) == 51
    assert backlog["(other)"] == 21
    [delivered] = families["upkeep_target_requests"].samples
    assert delivered.labels == {"target": "z", "outcome": "delivered"}
    assert delivered.value == 2
