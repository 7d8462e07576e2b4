import html
import re
from uuid import UUID, uuid4

import pytest

from orchestration.audit import Actor, record, trail
from orchestration.database.queries import compose
from tests.support.console import words

REQUEST, REFERENCE = UUID("1a2b3c4d-5e6f-4000-8000-000000000000"), "REQ-1a2b3c4d5e"
JOB = Actor("job")


def link(answer, text):
    found = re.search(rf'href="/console([^"]+)">{text}<', answer.text)
    return found and html.unescape(found[1])


@pytest.mark.slow
def test_a_record_has_a_page_with_all_its_keys(app, visit):
    keys = [f"k{n}" for n in range(400)]
    with app.database() as database, database.transaction() as tx:
        record(tx, JOB, "deleted", table="notes", keys=keys)
        record(tx, JOB, "target_paused", details={"by": "sam", "cause": "ask Erika"})
    kim = visit("kim", "viewer")
    address = link(kim.get("/audit"), "all 400")
    first = kim.get(address)
    second = kim.get(link(first, "Next →"))
    assert re.findall(r">(k\d+)<", first.text + second.text) == keys
    assert "Keys 201 to 400 of 400" in words(second)
    assert not link(second, "Next →")
    assert "400 rows of notes k399" in words(kim.get(link(second, "k399")))
    paused = words(kim.get(link(kim.get("/audit?action=target_paused"), "record 2")))
    assert "by hand" in paused
    assert "Erika" not in paused
    for missing in (f"{address}?page=3", "/audit/records/999"):
        assert kim.get(missing).status_code == 404
    assert kim.get(f"/audit/records/{2**70}").status_code == 422


@pytest.mark.slow
def test_the_trail_is_searched_by_a_requests_reference(app, visit):
    with app.database() as database, database.transaction() as tx:
        for action, request in (("wanted", REQUEST), ("other", uuid4())):
            for name in ("erasure", "request", "access"):
                record(tx, JOB, action, details={name: request})
            record(tx, JOB, action, details={"erasures": [uuid4(), request]})
            record(tx, JOB, action, table="upkeep.requests", keys=[f"REQ-{request.hex[:10]}"])
        record(tx, JOB, "other", table="tickets", keys=[REFERENCE], details={"hold": REQUEST})
        record(tx, JOB, "other", details={"erasures": [], "request": None, "access": {"a": 1}})
    kim = visit("kim", "viewer")
    for typed in (REFERENCE, " req-1A2B3C4D5E ", str(REQUEST)):
        page = kim.get("/audit", params={"request": typed}).text
        assert re.findall(r"<summary>(\w+)", page) == ["wanted"] * 5
    assert "No record matches" in words(kim.get(f"/audit?request={REFERENCE}&action=other"))
    assert "“request”: write a reference like REQ-" in words(kim.get("/audit?request=REQ-1"))


def test_the_search_for_a_request_can_use_its_index(app):
    query = trail.SQL.find_then_sort.format(tests=trail.SQL.has_request, order=compose("DESC"))
    with app.database() as database, database.transaction(enable_seqscan="off") as tx:
        plan = tx.column(f"EXPLAIN {query.as_string()}", request=REFERENCE, limit=1)
    assert "audit_records_by_request" in "".join(plan)


@pytest.mark.slow
def test_the_list_names_the_account_or_the_token(app, visit):
    kim = visit("kim", "viewer")
    with app.open() as upkeep:
        upkeep.users.add("sam", "a long password", "viewer")
        upkeep.users.set_roles("sam", "privacy_officer")
        upkeep.users.disable("sam")
        upkeep.tokens.add("<grafana>", "viewer")
    for action, shown in {
        "user_added": "Account sam : viewer",
        "roles_changed": "Account sam : privacy officer",
        "user_disabled": "Account sam",
        "token_added": "Token <grafana> : viewer",
    }.items():
        assert shown in words(kim.get(f"/audit?action={action}"))
