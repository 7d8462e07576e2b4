import csv
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.application import ago
from tests.support.order_services import OwnLedger
from tests.support.processes import at_once

ORDER = "/reprocessing/orders/A"
FAILURE = {
    "workflowId": "w1",
    "runId": "r1",
    "failureStatus": "pick_timeout",
    "failureReason": "slow",
}
FIRST = FAILURE | {"order": {"customerId": "C1", "items": [{"sku": "S"}], "giftWrap": True}}
QUEUE = "/dead-letter-queue"


def test_an_orders_life_and_the_transitions_that_are_refused(api):
    steps = [
        ("failure", FAILURE, 404, None),
        ("failure", FIRST, 200, "failed"),
        ("completion", None, 409, "failed"),
        ("reset", None, 409, "failed"),
        ("retry-count", FAILURE, 200, "retry_scheduled"),
        ("retry-count", FAILURE, 409, "retry_scheduled"),
        ("reset", None, 200, "processing"),
        ("failure", FIRST, 200, "processing"),  # a late repeat of the first report
        ("completion", None, 200, "completed"),
        ("failure", FAILURE | {"workflowId": "w2"}, 409, "completed"),
    ]
    for action, body, answer, status in steps:
        assert api.post(f"{ORDER}/{action}", json=body).status_code == answer, action
        assert api.get("/orders/A").json().get("status") == status
    assert (
        api.get("/orders/A").json().items()
        >= {"orderId": "A", "giftWrap": True, "isMultiItem": False}.items()
    )
    assert api.get(f"{ORDER}/retry-count").json()["data"]["retryCount"] == 1


def test_the_eligible_list(app, api):
    for order, retries in {"A": 0, "B": 5, "C": 1}.items():
        OwnLedger(app).fail(order, "w", retries)

    def listed(query):
        page = api.get(f"/reprocessing/eligible?{query}").json()
        return {"ids": "".join(each["orderId"] for each in page["data"]), "total": page["total"]}

    assert listed("") == listed("status=x&status=pick_timeout") == {"ids": "AC", "total": 2}
    assert listed("maxRetries=6&limit=2") == {"ids": "AB", "total": 3}
    assert listed("status=x") == {"ids": "", "total": 0}


def test_an_idempotency_key_gives_the_first_answer_again(api):
    api.post(f"{ORDER}/failure", json=FIRST)
    key = {"Idempotency-Key": "k1"}
    assert api.post(f"{ORDER}/reset", headers=key).status_code == 409, (
        "a refusal leaves the key unused"
    )
    answers = at_once(*[lambda: api.post(f"{ORDER}/retry-count", json=FAILURE, headers=key)] * 4)
    assert {answer.status_code for answer in answers} <= {200, 409}
    assert api.post(f"{ORDER}/retry-count", json=FAILURE, headers=key).json() == {"success": True}
    assert api.get(f"{ORDER}/retry-count").json()["data"]["retryCount"] == 1
    assert api.post(f"{ORDER}/reset", headers=key).status_code == 422


@pytest.fixture
def queue(app, api):
    app.add_dispatches(None, 3)
    app.sweep()
    api.post(f"{ORDER}/failure", json=FIRST)
    assert api.post(f"{ORDER}/dlq", json=FAILURE | {"retryCount": 5}).status_code == 201
    app.sql("UPDATE upkeep.dead_letters SET created_at = %s WHERE id = 2", ago(hours=5))
    return api


@pytest.mark.usefixtures("queue", "instance")
@pytest.mark.slow
def test_an_order_that_is_handed_in_as_dead_counts_in_the_report(app):
    with app.open() as upkeep:
        _, duties, *_ = upkeep.audit.report(app.settings.today()).values()
    by_job = {row["job"]: row for row in csv.DictReader(duties.decode("utf-8-sig").splitlines())}
    assert [by_job["reprocess_orders"][each] for each in ("due", "done", "refused")] == [*"101"]


@pytest.mark.slow
def test_listing_and_counting_dead_letters(queue):
    decision = {"resolution": "cancelled", "resolvedBy": "someone", "notes": "why"}
    answer = queue.patch(f"{QUEUE}/A/resolve", json=decision).json()
    assert answer["data"].items() >= {"id": "DL-4", "orderId": "A", "resolvedBy": "someone"}.items()
    assert answer["data"]["history"][-1]["notes"] == "why"
    assert len(answer["notTold"]) == 1

    def listed(query):
        page = queue.get(f"{QUEUE}?{query}").json()
        return {"ids": [int(each["id"][3:]) for each in page["data"]], "total": page["total"]}

    assert listed("limit=2&offset=1") == {"ids": [2, 3], "total": 4}
    assert listed("resolved=false") == listed("kind=dispatch") == {"ids": [1, 2, 3], "total": 3}
    assert (
        listed("resolved=true") == listed("failureStatus=pick_timeout") == {"ids": [4], "total": 1}
    )
    assert listed("olderThanHours=4") == {"ids": [2], "total": 1}
    stats = queue.get(f"{QUEUE}/stats").json()["data"]
    assert stats.pop("oldestUnresolved") == queue.get(f"{QUEUE}/DL-2").json()["data"]["createdAt"]
    assert stats == {
        "totalEntries": 4,
        "unresolvedCount": 3,
        "resolvedCount": 1,
        "byFailureStatus": {"unusable_url": 3, "pick_timeout": 1},
        "byResolution": {"cancelled": 1},
        "averageRetries": 2.0,
    }
    assert queue.get(f"{QUEUE}/4").status_code == 404


@pytest.mark.parametrize("entry", ["DL-1", "A"])
@pytest.mark.slow
def test_two_people_resolve_at_once_and_one_gets_409(queue, entry):
    def cancel():
        return queue.patch(
            f"{QUEUE}/{entry}/resolve", json={"resolution": "cancelled", "resolvedBy": "x"}
        )

    assert sorted(answer.status_code for answer in at_once(cancel, cancel)) == [200, 409]


@pytest.mark.slow
def test_bulk_resolution_has_a_preview_and_takes_no_misspelt_field(queue):
    def bulk(**fields):
        return queue.post(
            f"{QUEUE}/resolutions/bulk",
            json={"resolution": "manual_retry", "resolvedBy": "x"} | fields,
        )

    assert bulk().status_code == bulk(kind="dispatch", preveiw=True).status_code == 422
    preview = bulk(kind="dispatch", preview=True).json()
    assert preview["matched"] == ["DL-1", "DL-2", "DL-3"]
    assert preview["resolved"] == []
    done = bulk(all=True).json()
    assert done["resolved"] == preview["matched"]
    assert list(done["failed"]) == ["DL-4"]


@pytest.mark.slow
def test_metrics_count_what_was_done_and_pass_promtool(app, api, serve, program):
    app.configure(order_restart_url=serve().url)
    app.add_dispatch(serve().url)
    app.add_dispatch(serve(410).url)
    app.sweep()
    app.add_dispatch(None, next_retry_at=ago(minutes=5))
    app.add_old_lead()
    app.run("pseudonymize_leads")
    OwnLedger(app).fail("A", "w")
    OwnLedger(app).fail("B", "w", retries=5)
    app.reprocess()
    text = api.get("/metrics").text
    samples = [
        sample for family in text_string_to_metric_families(text) for sample in family.samples
    ]
    values = {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}
    expected = {
        "lead_maintenance_warnings_issued_total": 0,
        "lead_maintenance_protections_expired_total": 0,
        "lead_maintenance_pseudonymizations_total": 1,
        "lead_maintenance_import_jobs_archived_total": 0,
        "upkeep_order_retries_total success": 1,
        "upkeep_order_retries_total failure": 0,
        "upkeep_order_retries_total dlq": 1,
        "upkeep_workflow_retries_total": 1,
        "upkeep_dispatch_attempts_total delivered": 1,
        "upkeep_dispatch_attempts_total failed": 1,
        "upkeep_dispatch_backlog": 1,
        "upkeep_open_dead_letters order": 1,
    }
    assert values.items() >= expected.items()
    assert values["upkeep_dispatch_backlog_age_seconds"] >= 300
    subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)
