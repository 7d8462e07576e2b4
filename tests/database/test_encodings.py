"""Databases whose encoding is not UTF8."""

import json
from uuid import uuid4

import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestration.audit import Actor, record
from orchestration.common.errors import UsageError
from orchestration.database import Database
from orchestration.database.migrate import create_app_tables, migrate
from orchestration.delivery.orders.service import Failure
from orchestration.settings import Settings
from tests.support.application import Application, ago
from tests.support.order_services import OutsideService

ODD = "5 € … Łódź 🎉 ü"
STORED = {"LATIN1": "5 EUR ... [U+0141]ód[U+017A] [U+1F389] ü", "SQL_ASCII": ODD}


@pytest.fixture(scope="module", params=STORED)
def template(request, cluster):
    name = f"template_{uuid4().hex}"
    cluster.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{request.param}'")
    with Database(cluster.server.url(name)) as database:
        migrate(database)
        create_app_tables(database, Settings.model_construct())
    return name, request.param


@pytest.fixture
def app(cluster, monkeypatch, template):
    name, encoding = template
    with Application(cluster, monkeypatch, name) as application:
        application.encoding = encoding
        yield application


def test_no_text_fails_a_sweep_a_decision_or_the_outbox(app, serve):
    app.configure(
        dispatch={"targets": {"büro": {"keep_answer": True}}},
        outbox={"mail": "table"},
        manager_email="m@example.com",
    )
    good = app.add_dispatch(serve().url, target_workflow="büro")
    gone = app.add_dispatch(serve((410, ODD.encode() + b"\xff")).url, target_workflow="büro")
    assert app.sweep() == {"delivered": 1, "failed": 1, "dead_lettered": 1}
    assert app.row("dispatch_errors", good).resolved_at
    with app.open("Łukasz") as upkeep:
        assert upkeep.dispatches.attempts(gone)[0].answer.startswith(STORED[app.encoding])
        assert upkeep.targets.pause("büro", ODD * 30).state == "paused_by_hand"
    for resolution in ("escalated", "cancelled"):
        assert app.resolve(resolution, "DL-1", by="Łukasz", notes=ODD)[0].error is None
    for _ in range(11):
        app.add_lead(progress_deadline=ago(days=1))
    app.run("expire_lead_protection")
    assert app.deliver().counts == {("mail", "sent"): 2}
    assert STORED[app.encoding] in "".join(app.column("SELECT body FROM outbox_emails"))


def test_no_text_fails_an_order_run_and_no_id_is_altered(app, serve):
    service, started = OutsideService(), serve()
    app.configure(
        order_service_url=f"{serve(service).url}/api/v1",
        order_restart_url=started.url,
        orders={"headers": {"X-Tenant": "acme"}},
    )
    for order_id, retries in (("Ł", 0), ("Ä", 0), ("spent", 5)):
        service.fail(order_id, "first", retries)
        service.orders[order_id]["failureReason"] = ODD * 30
    results = {key: each.result for key, each in app.reprocess().items()}
    is_storable = app.encoding == "SQL_ASCII"
    assert results == {
        "Ł": "restarted" if is_storable else "error",
        "Ä": "restarted",
        "spent": "movedToDlq",
    }
    failure = Failure(order_id="A", workflow_id="w", failure_reason=ODD)
    with app.open() as upkeep:
        upkeep.orders.report_failure(failure, {"city": "Köln"})
        assert upkeep.orders.get("A")["city"] == "Köln"
        if not is_storable:
            with pytest.raises(UsageError, match="LATIN1"):
                upkeep.orders.report_failure(failure, {"city": "Łódź"})
            with (
                pytest.raises(psycopg.errors.UntranslatableCharacter),
                upkeep.database.transaction() as tx,
            ):
                tx.run("UPDATE leads SET city = %(city)s", city="Łódź")


def test_any_details_are_recorded_and_what_the_encoding_has_is_kept(app):
    pieces = st.sampled_from([*'ü€Ł🎉\\"u{a\n', "\\u20ac", "20ac"])

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(st.lists(pieces).map("".join))
    def check(text):
        key = json.dumps([text])
        with database.transaction() as tx, tx.savepoint(undo=True):
            record(tx, Actor("job"), "noted", keys=[key], details={"text": text})
            [(keys, details)] = tx.tuples("SELECT keys, details FROM upkeep.audit_records")
        if app.encoding == "LATIN1":
            text = text.replace("€", "EUR").replace("Ł", "[U+0141]").replace("🎉", "[U+1F389]")
        assert (keys, details) == ([key], {"text": text})

    with app.database() as database:
        check()


@pytest.mark.parametrize("template", ["SQL_ASCII"], indirect=True)
def test_a_row_whose_bytes_are_no_text_is_a_dead_letter_and_stops_no_other(app, serve):
    receiver = serve()
    events = [app.add("events", payload=json.dumps(ODD, ensure_ascii=False)) for _ in range(2)]
    for event in events:
        app.add_dispatch(receiver.url, event_id=event, target_workflow="x" + "ü" * 150)
    odd_type = app.add_dispatch(receiver.url)
    latin = r"convert_from('\x22fc22', 'SQL_ASCII')"
    app.sql(f"UPDATE events SET payload = {latin}::jsonb WHERE id = %s", events[0])
    app.sql(f"UPDATE dispatch_errors SET event_type = {latin} WHERE id = %s", odd_type)
    assert app.sweep() == {"delivered": 1, "dead_lettered": 2}
    assert [request.json for request in receiver.requests] == [ODD]
    assert {entry.cause for entry in app.dead_letters()} == {"not_utf8"}
