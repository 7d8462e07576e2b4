import io
import zipfile

import pytest

from tests.support.shop import ADDRESS


@pytest.mark.slow
def test_a_hold_an_access_request_and_an_erasure_with_their_records(app, shop, api):
    person = {"identifier": ADDRESS, "by": "privacy"}
    hold = api.post(
        "/holds", json={"table": "orders", "key": "1", "reason": "case 1", "by": "legal"}
    ).json()
    assert api.get("/holds").json() == {"data": [hold], "lost": {}}
    assert (
        "data.json"
        in zipfile.ZipFile(io.BytesIO(api.post("/access-requests", json=person).content)).namelist()
    )
    assert api.post("/erasures", json=person | {"previev": True}).status_code == 422
    previewed = api.post("/erasures", json=person | {"preview": True}).json()
    assert (previewed["state"], previewed["preview"]) == ("held", True)
    assert app.count("upkeep.erasures") == 0

    reference = api.post("/erasures", json=person).json()["reference"]
    assert [each["reference"] for each in api.get("/requests?state=unfinished").json()["data"]] == [
        reference
    ]
    acceptance = {"by": "privacy", "reason": "told of the delay"}
    assert api.post(f"/requests/{reference}/acceptance", json=acceptance).json()["state"] == "held"
    api.post(f"/holds/{hold['id']}/release", json={"by": "legal"})
    assert api.get(f"/requests/{reference}").json()["state"] == "done"
    records = api.get("/audit/records", params={"table": "customer", "key": "1"}).json()["data"]
    assert [each["action"] for each in records] == ["handed_over", "erasure_waits", "erased"]


@pytest.mark.slow
def test_the_chain_is_verified(app, api, instance):
    assert api.get("/audit/verification").json()["holds"]
    assert not api.get("/audit/verification", params={"head": f"9:{'0' * 64}"}).json()["holds"]


@pytest.mark.slow
def test_among_several_people_one_is_chosen(shop, api):
    shop.sql("UPDATE customer SET phone = '030 23125 001'")
    person = {"identifier": "030 23125 001", "kind": "phone", "by": "privacy"}
    assert api.post("/access-requests", json=person).status_code == 409
    refused = api.post("/erasures", json=person).json()
    assert [line["keys"] for line in refused["receipt"]["candidates"]] == [["1"], ["2"]]
    done = api.post("/erasures", json=person | {"only": ["customer:2"]}).json()
    assert (done["reference"], done["state"]) == (refused["reference"], "done")
    assert shop.column("SELECT name FROM customer ORDER BY id") == ["ONE", None]


@pytest.mark.slow
def test_a_request_is_entered_decided_and_answered_with_a_letter(shop, api):
    person = {"identifier": "one@example.org", "by": "privacy"}
    today = str(shop.settings.today())

    def enter(kind):
        entered = api.post("/requests", json=person | {"type": kind, "received": today})
        assert (entered.status_code, entered.json()["receivedOn"]) == (201, today)
        return f"/requests/{entered.json()['reference']}"

    erasure, access, decision = (
        enter("erasure"),
        enter("access"),
        {"by": "privacy", "reason": "WHY"},
    )
    api.post(f"{erasure}/verification", json={"by": "privacy", "how": "by phone"})
    api.post(f"{erasure}/extension", json=decision)
    steps = api.post(f"{erasure}/refusal", json=decision).json()["steps"]
    assert [step["what"] for step in steps] == ["entered", "verified", "extended", "rejected"]
    assert "Der Grund: WHY" in api.get(f"{erasure}/letter?language=de").text
    draft = api.post("/access-requests", json=person | {"preview": True})
    assert "draft.zip" in draft.headers["Content-Disposition"]
    assert api.post(f"{access}/withdrawal", json={"by": "privacy"}).json()["state"] == "withdrawn"


def test_an_answer_that_an_earlier_release_stored_is_repeated_as_it_was(app, api):
    hold = {"table": "leads", "key": app.add_lead(), "reason": "case 1", "by": "someone"}
    first = api.post("/holds", json=hold, headers={"Idempotency-Key": "k"}).json()
    app.sql("UPDATE upkeep.idempotency_keys SET answer = answer - 'rows'")
    again = api.post("/holds", json=hold, headers={"Idempotency-Key": "k"})
    assert (again.status_code, again.json() | {"rows": []}) == (201, first)
