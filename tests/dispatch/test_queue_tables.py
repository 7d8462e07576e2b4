"""Tables with a status column, and none of the reference's."""

import hmac
import json
from pathlib import Path

import pytest

from orchestration.delivery.webhooks.source import SQL, Source
from tests.support.application import everything_in

SECTION = """
[tables.dispatch_errors]
table = "webhooks"
filter = "status = 'failed'"
on_delivered = { status = "'succeeded'" }
on_dead = { status = "'given_up'" }
columns.event_type = "topic"
columns.target_workflow = "topic"
columns.payload = "body"
columns.webhook_url = { sql = "SELECT url FROM endpoints WHERE id = endpoint_id" }
"""
ALL_DUE = "UPDATE upkeep.dispatch_states SET next_retry_at = now()"


@pytest.fixture
def queue(app, serve):
    """Row 1 has failed, and row 2 is still the application's. It answers `status`."""
    receiver = serve(lambda _: receiver.status)
    receiver.status = 200
    app.sql(
        f"""CREATE TYPE state AS ENUM ('pending', 'failed', 'succeeded', 'given_up');
            CREATE TABLE endpoints (id int PRIMARY KEY, url text);
            CREATE TABLE webhooks (id int PRIMARY KEY, endpoint_id int, topic text, body text,
                                   status state, tries int DEFAULT 0);
            CREATE INDEX ON webhooks (status);
            INSERT INTO endpoints VALUES (1, '{receiver.url}');
            INSERT INTO webhooks VALUES (1, 1, 'paid', '{{"n":  1.10}}', 'failed'),
                                        (2, 1, 'paid', '{{}}', 'pending')"""
    )
    app.configure(SECTION)
    return receiver


def change(app, **keys):
    app.configure(tables={"dispatch_errors": keys})


def status(app):
    return app.value("SELECT status::text FROM webhooks WHERE id = 1")


def exhaust(app, queue):
    queue.status = 422
    assert app.sweep() == {"failed": 1}
    assert app.sweep() == {}
    app.sql(ALL_DUE)
    assert app.sweep() == {"failed": 1, "dead_lettered": 1}
    queue.status = 200


@pytest.mark.slow
def test_a_row_is_delivered_as_stored_and_again_only_if_it_returns(app, queue, upkeep):
    assert "error" not in {
        note["level"]
        for note in upkeep("doctor", "--json").json
        if note["area"] == "retry_dispatches"
    }
    assert (app.sweep(), app.sweep(), status(app)) == ({"delivered": 1}, {}, "succeeded")
    assert [(each.id, each.body) for each in queue.requests] == [("1", b'{"n":  1.10}')]
    assert app.count("upkeep.dispatch_states") == 0
    app.sql("UPDATE webhooks SET status = 'failed' WHERE id = 1")
    assert app.sweep() == {"delivered": 1}


@pytest.mark.slow
@pytest.mark.parametrize("outcome", [{"status": None}, {"status": "'failed'"}])
def test_a_delivered_row_that_stays_inside_is_not_sent_twice(app, queue, upkeep, outcome):
    change(app, on_delivered=outcome)
    assert "Delivered rows stay inside the filter" in upkeep("doctor").words
    assert app.sweep() == {"delivered": 1}
    for text in ("false", "status = 'failed'"):
        change(app, filter=text)
        assert upkeep("run", "prune_history").status == 0
        assert app.sweep() == {}
    assert app.check()["no_dispatch_is_overdue"].passed
    app.sql("DELETE FROM webhooks")
    upkeep("run", "prune_history")
    assert app.count("upkeep.dispatch_states") == 0


def test_a_row_that_is_outside_only_for_a_time_is_not_sent_twice(app, queue):
    app.sql("ALTER TABLE webhooks ADD seen timestamptz DEFAULT '2020-01-01'")
    change(
        app,
        filter="id = 1 AND seen < now() - interval '1 hour'",
        on_delivered={"status": None, "seen": "now()"},
    )
    assert app.sweep() == {"delivered": 1}
    app.sql("UPDATE webhooks SET seen = '2020-01-01'")
    assert app.sweep() == {}


def test_a_row_that_leaves_the_filter_is_no_longer_sent(app, queue):
    queue.status = 500
    change(app, on_failed={"tries": "tries + 1"})
    assert (app.sweep(), app.row("webhooks", 1).tries) == ({"failed": 1}, 1)
    app.sql(f"UPDATE webhooks SET status = 'pending'; {ALL_DUE}")
    assert (app.sweep(), app.dead_letters()) == ({}, [])


@pytest.mark.slow
def test_a_dead_letter_stays_open_outside_the_filter_and_a_retry_brings_its_row_back(
    app, queue, upkeep
):
    exhaust(app, queue)
    assert (app.sweep(), status(app), app.dead_letters()[0].is_open) == ({}, "given_up", True)
    assert upkeep("dispatch", "show", 1, "--json").out.count('"dead"') == 1
    assert upkeep("dlq", "resolve", "DL-1", "--as", "manual_retry").status == 0
    queue.status = 422
    assert (app.sweep(), status(app)) == ({"failed": 1}, "failed")
    queue.status = 200
    app.sql(ALL_DUE)
    assert (app.sweep(), status(app)) == ({"delivered": 1}, "succeeded")


@pytest.mark.parametrize(("new", "sent"), [("succeeded", {}), ("failed", {"delivered": 1})])
def test_the_application_can_settle_or_resend_a_dead_letter(app, queue, new, sent):
    exhaust(app, queue)
    app.sql("UPDATE webhooks SET status = %s WHERE id = 1", new)
    assert (app.sweep(), status(app)) == ({"recovered": 1, **sent}, "succeeded")


@pytest.mark.parametrize("on_dead", [{}, {"status": None}])
def test_a_cancelled_row_is_never_sent(app, queue, on_dead):
    change(app, on_dead=on_dead)
    exhaust(app, queue)
    assert not app.resolve("cancelled", "DL-1")[0].error
    assert (app.sweep(), len(queue.requests)) == ({}, 2)


@pytest.mark.slow
def test_a_failure_that_takes_its_row_out_is_not_dropped_in_silence(app, queue, upkeep):
    queue.status = 500
    change(app, on_failed={"status": "'pending'"})
    assert "A failure takes a row out of the filter" in upkeep("doctor").words
    assert (app.sweep(), app.sweep()) == ({"failed": 1, "dead_lettered": 1}, {})
    assert [(each.cause, each.is_open) for each in app.dead_letters()] == [("left_filter", True)]
    assert "outside tables.dispatch_errors.filter" in str(
        app.resolve("manual_retry", "DL-1")[0].error
    )


def test_outcomes_that_the_table_refuses_lose_nothing_and_repeat_nothing(app, queue):
    app.sql("INSERT INTO webhooks VALUES (3, NULL, 'paid', '{}', 'failed')")
    app.sql("ALTER TABLE webhooks ADD CHECK (status IN ('pending', 'failed'))")
    assert (app.sweep(), app.sweep()) == ({"delivered": 1, "dead_lettered": 2}, {})
    assert {each.cause for each in app.dead_letters()} == {"result_refused", "unusable_url"}
    assert app.count("upkeep.dead_letter_history WHERE action = 'on_dead_refused'") == 1


def test_an_outage_gives_back_the_attempts_of_rows_that_had_been_given_up(app, queue):
    app.sql(
        "INSERT INTO webhooks SELECT n, 1, 'paid', '{}', 'failed' FROM generate_series(3, 40) n"
    )
    app.configure(dispatch={"concurrency": 1})
    change(app, columns={"max_attempts": {"sql": "2"}})
    queue.status = 500
    assert (app.sweep(limit=5)["dead_lettered"], status(app)) == (5, "given_up")
    app.sweep()
    assert app.count("webhooks WHERE status = 'failed'") == 39
    queue.status = 200
    app.sql("UPDATE upkeep.failing_paths SET next_probe_at = now()")
    assert app.sweep() == {"delivered": 39}


@pytest.mark.slow
def test_states_are_never_applied_to_another_table(app, queue, upkeep):
    change(app, on_delivered={"status": None})
    app.sweep()
    app.sql("ALTER TABLE webhooks RENAME TO hooks")
    change(app, table="hooks")
    assert "is about webhooks, and not hooks" in upkeep("run", "retry_dispatches").err


def test_a_look_for_new_rows_uses_the_index_of_the_filter(app, queue):
    app.sql(
        "INSERT INTO webhooks SELECT n, 1, 'x', '', 'succeeded' FROM generate_series(3, 20000) n;"
        "ANALYZE"
    )
    with app.database() as database, database.transaction() as tx:
        query = Source.find(tx, app.settings).query(SQL.count_new).as_string()
        plan = "\n".join(tx.column(f"EXPLAIN {query}", limit=1))
    assert "webhooks_status_idx" in plan
    assert "Seq Scan on webhooks" not in plan


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"filter": "stauts = 'failed'"}, 'column "stauts" does not exist'),
        ({"on_dead": {"status": "'dead'"}}, "Storing a dead letter cannot work"),
        ({"columns": {"payload": None}}, "finds no payload"),
    ],
)
def test_a_setting_that_does_not_fit_is_named_before_anything_is_sent(
    app, queue, upkeep, keys, message
):
    change(app, **keys)
    assert message in upkeep("doctor").words
    assert (upkeep("run", "retry_dispatches").status, queue.requests) == (1, [])


# The shapes are those of these projects' tables, cut down to the columns that matter.
SALEOR = """
CREATE TABLE webhook_webhook (id int PRIMARY KEY, target_url text, is_active bool, secret_key text);
CREATE TABLE core_eventpayload (id int PRIMARY KEY, payload text, created_at timestamptz);
CREATE TABLE core_eventdelivery (
    id int PRIMARY KEY, created_at timestamptz, status varchar(255), event_type varchar(255),
    payload_id int REFERENCES core_eventpayload, webhook_id int REFERENCES webhook_webhook);
INSERT INTO webhook_webhook VALUES (1, '{url}', true, '{secret}'), (2, '{url}', false, NULL);
INSERT INTO core_eventpayload VALUES (1, '{payload}');
INSERT INTO core_eventdelivery VALUES (1, now(), 'failed', 'e', 1, 1),
    (2, now(), 'success', 'e', 1, 1), (3, now(), 'pending', 'e', 1, 1),
    (4, now(), 'failed', 'e', 1, 2)"""
DOCUMENSO = """
CREATE TYPE "WebhookCallStatus" AS ENUM ('SUCCESS', 'FAILED');
CREATE TABLE "Webhook" (id text PRIMARY KEY, "webhookUrl" text, secret text, enabled bool);
CREATE TABLE "WebhookCall" (
    id text PRIMARY KEY, url text, event text, status "WebhookCallStatus", "requestBody" jsonb,
    "responseBody" jsonb, "createdAt" timestamp(3), "webhookId" text REFERENCES "Webhook");
INSERT INTO "Webhook" VALUES ('w', '{url}', '{secret}', true);
INSERT INTO "WebhookCall" VALUES ('1', '{url}', 'e', 'FAILED', '{payload}', '0', now(), 'w')"""
GITEA = """
CREATE TABLE webhook (id bigint PRIMARY KEY, url text, secret text, is_active bool, type text);
CREATE TABLE hook_task (id bigint PRIMARY KEY, hook_id bigint, uuid text, payload_content text,
                        event_type text, is_delivered bool, delivered bigint, is_succeed bool);
INSERT INTO webhook VALUES (1, '{url}', '{secret}', true);
INSERT INTO hook_task VALUES (1, 1, 'u', '{payload}', 'e', true, 0, false),
    (2, 1, 'u', '', 'e', true, 0, true), (3, 1, 'u', '', 'e', false, 0, false)"""


@pytest.mark.parametrize("schema", [SALEOR, DOCUMENSO, GITEA], ids=["saleor", "documenso", "gitea"])
def test_the_draft_delivers_from_the_tables_of_public_projects(app, serve, schema):
    receiver, payload = serve(), json.dumps({"n": 1})
    app.sql("DROP TABLE dispatch_errors, events, leads, users, import_jobs, outbox_emails")
    app.sql(schema.format(url=receiver.url, payload=payload, secret="its-own-secret"))
    with app.open() as upkeep:
        app.configure(upkeep.setup.draft_settings())
    app.configure(dispatch={"signature": {"header": "X-Signature"}})
    assert (app.sweep(), app.sweep()) == ({"delivered": 1}, {})
    [request] = receiver.requests
    expected = hmac.digest(b"its-own-secret", payload.encode(), "sha256").hex()
    assert (request.id, request.json, request.headers["X-Signature"]) == ("1", {"n": 1}, expected)
    assert app.count("upkeep.dispatch_states") == 0
    own = [line for line in everything_in(app.url).splitlines() if line.startswith("upkeep.")]
    assert "its-own-secret" not in "".join(own) + Path("upkeep.toml").read_text()


@pytest.mark.parametrize("column", ["webhook_url", "signing_secret", "payload"])
@pytest.mark.slow
def test_a_row_whose_sql_fails_stops_no_other(app, queue, upkeep, column):
    app.sql("INSERT INTO webhooks VALUES (3, 1, 'paid', '{}', 'failed')")
    app.configure(dispatch={"signature": {"header": "X-Signature", "secret": "s"}})
    sql = "SELECT url FROM endpoints, generate_series(1, webhooks.id)"
    change(app, columns={column: {"sql": sql}}, on_dead={"status": None})
    assert f"For row 3, the SQL for {column} fails: it gives more" in upkeep("doctor").words
    assert (app.sweep(), queue.ids) == ({"delivered": 1, "dead_lettered": 1}, ["1"])
    app.sql("UPDATE webhooks SET status = 'failed' WHERE id = 1")
    assert app.sweep() == {"delivered": 1}
    assert [(each.item_id, each.cause) for each in app.dead_letters()] == [("3", "unreadable")]


@pytest.mark.slow
def test_sql_that_fails_for_all_rows_gives_none_up(app, queue, upkeep):
    app.sql("INSERT INTO webhooks SELECT n, 1, 'x', 'x', 'failed' FROM generate_series(3, 200) n")
    change(app, columns={"payload": {"sql": "body::int::text"}})
    assert "the SQL for payload fails" in upkeep("run", "retry_dispatches").err
    change(app, columns={"payload": "body"})
    assert app.sweep() == {"delivered": 199}


def test_nothing_is_made_up_for_a_missing_payload_or_a_cancelled_row(app, queue):
    app.sql("ALTER TABLE webhooks ADD sent_at timestamptz; UPDATE webhooks SET body = NULL")
    change(app, columns={"resolved_at": "sent_at"}, on_dead={"status": None})
    assert (app.sweep(), app.dead_letters()[0].cause) == ({"dead_lettered": 1}, "no_payload")
    app.resolve("cancelled", "DL-1")
    assert (app.sweep(), app.row("webhooks", 1).sent_at) == ({}, None)


@pytest.mark.slow
def test_a_row_that_is_put_back_with_its_old_time_of_delivery_is_sent_anew(app, queue):
    app.sql("ALTER TABLE webhooks ADD resolved_at timestamp(3)")
    put_back = "UPDATE webhooks SET status = 'failed' WHERE id = 1"
    assert app.sweep() == {"delivered": 1}
    app.sql(put_back)
    exhaust(app, queue)
    app.sql(put_back)
    assert (app.sweep(), app.sweep()) == ({"recovered": 1, "delivered": 1}, {})
    app.sql(f"{put_back}; UPDATE webhooks SET resolved_at = '2020-01-01'")
    assert app.sweep() == {}


@pytest.mark.slow
def test_a_row_without_any_time_is_overdue_once_checks_have_seen_it_for_long(app, queue, upkeep):
    upkeep("run", "check_compliance")
    assert app.check()["no_dispatch_is_overdue"].passed
    app.sql("UPDATE upkeep.undated_dispatches SET first_seen_at = now() - interval '1 day'")
    upkeep("run", "check_compliance")
    assert app.check()["no_dispatch_is_overdue"].ids == ["1"]
    app.sweep()
    upkeep("run", "check_compliance")
    assert app.count("upkeep.undated_dispatches") == 0


@pytest.mark.parametrize("url", [None, "ftp://example.com/x"])
def test_a_dry_run_foresees_a_url_that_cannot_be_used(app, queue, url):
    app.sql("UPDATE endpoints SET url = %s", url)
    with app.open() as upkeep:
        foreseen = upkeep.jobs.sweeps.preview()
    assert (foreseen.due, foreseen.to_dead_letter, foreseen.ids) == (0, 1, [])
    assert app.sweep() == {"dead_lettered": 1}


def test_a_row_that_was_never_sent_is_not_called_resolved(app, queue):
    app.sweep()
    with app.open() as upkeep:
        assert [upkeep.dispatches.get(key).state for key in "12"] == ["resolved", "outside_filter"]
