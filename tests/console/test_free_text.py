"""Text that may name a person reaches only its author and privacy officers."""

import json

import pytest

from orchestration.delivery.orders.service import Failure
from tests.support.console import notice, words
from tests.support.servers import AUTHORIZED

PAGES = (
    *(
        "/",
        "/alerts",
        "/targets",
        "/targets/reason?target=billing",
        "/targets/pause?target=billing",
    ),
    *("/failing", "/dead-letters", "/dead-letters/DL-1", "/audit"),
)
ROUTES = (
    *("/dead-letter-queue", "/dead-letter-queue/A", "/dead-letter-queue/stats"),
    *("/targets", "/targets/billing", "/audit/records?table=orders", "/metrics"),
)


@pytest.mark.slow
def test_no_reason_status_or_note_reaches_another_role(app, visit):
    app.add_dispatch("http://127.0.0.1/never-called")
    failure = Failure(
        order_id="A", workflow_id="w", failure_status="ask Erika", failure_reason="Erika is away"
    )
    with app.open() as upkeep:
        upkeep.orders.report_failure(failure, {"customerId": "C1"})
        upkeep.orders.dead_letter(failure)
        token = {"Authorization": f"Bearer {upkeep.tokens.add('grafana', 'viewer')}"}
    author = visit("author", "operator")
    notice(author.submit("/targets/pause", target="billing", reason="Moritz asked for it"))
    decision = {"resolution": "escalated", "numbers": 1, "up_to_number": 1}
    notice(author.submit("/dead-letters/resolve", **decision, notes="call Nadja"))
    api = visit()
    api.base_url = str(api.base_url).removesuffix("console/")

    def names_seen(visitor, paths, **options):
        answers = [visitor.get(path, **options) for path in paths]
        assert {answer.status_code for answer in answers} == {200}
        text = "".join(answer.text for answer in answers)
        return {name for name in ("Erika", "Moritz", "Nadja") if name in text}

    viewer = visit("viewer", "viewer")
    assert names_seen(viewer, PAGES) == names_seen(visit("admin", "admin"), PAGES) == set()
    assert names_seen(api, ROUTES, headers=token) == set()
    assert "Nothing matches" in words(viewer.get("/dead-letters?q=away"))
    assert "ORDER DEAD LETTER Entry: DL-1" in words(viewer.get("/alerts"))
    assert "ORDER DEAD LETTER" in words(viewer.get("/"))
    assert "1 ticket message waits for a channel" in words(viewer.get("/"))
    events = app.column("SELECT payload FROM upkeep.events")
    assert "Erika" not in str(app.messages()) + json.dumps(events)
    assert names_seen(author, PAGES) == {"Moritz", "Nadja"}
    views = "upkeep.audit_records WHERE action = 'personal_data_viewed'"
    assert app.count(views) == 0

    everybody = {"Erika", "Moritz", "Nadja"}
    assert names_seen(visit("officer", "privacy_officer"), PAGES) == everybody
    assert app.count(views) == 3
    assert names_seen(api, ROUTES, headers=AUTHORIZED) == everybody


@pytest.mark.slow
def test_the_reason_for_an_acceptance_reaches_no_other_role(app, visit):
    app.sql("CREATE TABLE people (id int PRIMARY KEY, email text, note text)")
    app.sql("INSERT INTO people VALUES (1, 'a@example.org', NULL), (2, NULL, 'see a@example.org')")
    app.configure(map={"people": {"identifiers": {"email": "email"}}})
    with app.open() as upkeep:
        page = f"/requests/{upkeep.privacy.erase('a@example.org').requests[0].reference}"
        token = {"Authorization": f"Bearer {upkeep.tokens.add('grafana', 'viewer')}"}
    author, api = visit("author", "privacy_officer"), visit()
    notice(author.submit(f"{page}/accept", reason="Erika agreed"))
    api.base_url = str(api.base_url).removesuffix("console/")

    answers = [visit("viewer", "viewer").get(page), visit("admin", "admin").get(page)]
    answers += [api.get(path, headers=token) for path in (page, "/requests")]
    assert [("withheld" in a.text, "Erika" in a.text) for a in answers] == [(True, False)] * 4
    assert "Erika" in author.get(page).text
    views = "upkeep.audit_records WHERE details ->> 'what' = 'requests.get'"
    assert app.count(views) == 0
    assert "Erika" in visit("officer", "privacy_officer").get(page).text
    assert app.count(views) == 1
