"""A key that is an address, a phone number or a token reaches no record, receipt or run."""

import json
import zipfile
from pathlib import Path

import pytest

from orchestration.audit.masking import MASKED
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Table
from tests.support.application import everything_in
from tests.support.shop import ADDRESS

UUID = "0b8f6c1e-5a0d-4c57-9d57-0f6f3f1f7a11"
TOKEN = "sess-4f9a1c77e0b2"
EVIDENCE = ("audit_records", "erasures", "requests", "events")


def evidence(app):
    return "\n".join(
        row for table in EVIDENCE for row in app.column(f"SELECT t::text FROM upkeep.{table} t")
    )


@pytest.mark.parametrize(
    ("table", "column", "key", "stated", "is_shown"),
    [
        ("visits", "id bigint", "123456789", {}, True),
        ("visits", "id bigint", "4930231250", {"not_personal": ["id"]}, True),
        ("optins", "number bigint", "4930231250", {}, False),
        ("payments", "id bigint", "4111111111111111", {}, False),
        ("unsubscribes", "id uuid", UUID, {}, False),
        ("magic_links", "id uuid", UUID, {}, False),
        ("visits", "id uuid", UUID, {}, True),
        ("visits", "id text", UUID, {}, True),
        ("sessions", "id int", "7", {}, True),
        ("visits", "id text", "T-1001", {"not_personal": ["id"]}, True),
        ("visits", "id text", "T-1001", {}, False),
        ("visits", "id text", "4930231250", {}, False),
        ("visits", "id text", ADDRESS, {"not_personal": ["id"]}, False),
        ("visits", "id inet", "192.0.2.1", {}, False),
        ("visits", "msisdn bigint", "30231250", {}, False),
        ("visits", "id bigint", "30231250", {"identifiers": {"phone": "id"}}, False),
        ("visits", "id uuid", UUID, {"secret": "id"}, False),
        ("visits", "token uuid", UUID, {}, False),
        ("password_resets", "id uuid", UUID, {}, False),
    ],
)
def test_which_keys_are_shown(app, table, column, key, stated, is_shown):
    app.sql(f"CREATE TABLE {table} ({column} PRIMARY KEY)")
    app.configure(map={table: stated})
    with app.database() as database, database.transaction() as tx:
        shown = mask_of(tx, app.settings, Table.named("public", table)).shown(key)
    assert shown == key if is_shown else MASKED.fullmatch(shown)


@pytest.mark.slow
def test_a_rule_leaves_no_such_key_and_each_can_still_be_looked_up(app, upkeep, instance):
    keys = [f"{name}@example.org" for name in ("gone", "held", "refused")]
    app.sql("CREATE TABLE subscribers (email text PRIMARY KEY, at date DEFAULT '2020-01-01')")
    app.sql("INSERT INTO subscribers SELECT unnest(%s::text[])", keys)
    app.trigger("subscribers", "IF OLD.email ^@ 'refused' THEN RAISE 'no'; END IF", "BEFORE DELETE")
    Path("templates").mkdir()
    Path("templates/bye.txt").write_text("Subject: Bye\nSummary: Bye\n\nBye")
    rule = {"table": "subscribers", "key": "email", "counts_from": "at", "period": "1y"}
    rule |= {"action": "delete", "notify": {"to": "email", "template": "bye"}}
    app.configure(pseudonym_keys=None)
    app.configure(rules={"tidy": rule}, outbox={"templates": "templates", "mail": "table"})
    upkeep("hold", "add", "subscribers", keys[1], "--reason", "case 1")

    printed = [upkeep("run", "tidy", *how, "--json") for how in (["--dry-run"], [])]
    printed.append(upkeep("run", "check_compliance", "--json"))
    app.deliver()

    kept = evidence(app) + everything_in(app.dagster_url) + str(printed)
    assert [key for key in keys if key in kept] == []
    app.configure(pseudonym_keys="a-later-key-0123456789")
    records = upkeep("audit", "show", "subscribers", keys[0], "--json").json
    assert [each["action"] for each in records] == ["deleted", "message_sent"]
    refused, _ = (row["id"] for row in printed[1].json["left_undone"])
    upkeep("erase", keys[0], "--yes")
    assert keys[0] not in str(app.messages())
    assert [row["key"] for row in upkeep("lookup", refused, "--json").json] == [keys[2]]


@pytest.mark.slow
def test_receipts_mask_a_token_that_is_a_primary_key(shop, upkeep):
    shop.sql("CREATE TABLE logins (id text PRIMARY KEY, customer_id int REFERENCES customer)")
    shop.sql("CREATE TABLE carts (id text PRIMARY KEY, note text, at date)")
    shop.sql("INSERT INTO logins VALUES (%s, 1)", TOKEN)
    shop.sql("INSERT INTO carts VALUES (%s, %s)", TOKEN, f"for {ADDRESS}")
    shop.configure(map={"logins": {"on_erasure": "delete", "secret": "id"}, "carts": {}})

    access = upkeep("access", ADDRESS, "--out", "copy.zip", "--json")
    erasure = upkeep("erase", ADDRESS, "--yes", "--json")

    assert TOKEN not in evidence(shop) + access.out + erasure.out
    [stray] = erasure.json["requests"][0]["receipt"]["notReached"]
    assert MASKED.fullmatch(*stray["keys"])
    records = json.loads(upkeep("audit", "show", "logins", TOKEN, "--json").out)
    assert [each["action"] for each in records] == ["handed_over", "erased_along"]


@pytest.mark.slow
def test_an_address_that_is_a_held_key_does_not_outlive_its_erasure(app, upkeep):
    app.sql("CREATE TABLE subscribers (email text PRIMARY KEY)")
    app.sql("INSERT INTO subscribers VALUES (%s)", ADDRESS)
    entry = {"identifiers": {"email": "email"}, "on_erasure": "delete"}
    app.configure(map={"subscribers": entry})
    [hold] = upkeep("hold", "add", "--person", ADDRESS, "--reason", "case 1", "--json").json
    assert "is completed when the hold ends" in upkeep("erase", ADDRESS, "--yes").out
    assert "It is complete" in upkeep("hold", "release", hold["id"]).out
    assert ADDRESS not in everything_in(app.url) + Path(".upkeep/obligations.json").read_text()


@pytest.mark.parametrize("end", ["release", "time"])
def test_a_hold_that_has_ended_keeps_no_personal_key(app, upkeep, end):
    app.sql(f"CREATE TABLE logins (token text PRIMARY KEY); INSERT INTO logins VALUES ('{TOKEN}')")
    app.configure(map={"logins": {}})
    lead = app.add_lead()
    with app.open() as core:
        holds = [core.holds.place("logins", TOKEN, "case 1"), core.holds.place("leads", lead, "2")]
        if end == "release":
            for hold in holds:
                core.holds.release(str(hold.id))
        else:
            app.sql("UPDATE upkeep.holds SET ends_at = now()")
            core.requests.retry()  # as each night
    masked, shown = app.column("SELECT row_key FROM upkeep.holds ORDER BY placed_at")
    assert (bool(MASKED.fullmatch(masked)), shown) == (True, lead)
    assert TOKEN not in Path(".upkeep/obligations.json").read_text()
    assert app.check("obligations_are_exported")["obligations_are_exported"].passed


def test_a_token_that_is_a_rules_key_stays_out_of_an_access_file(shop, upkeep):
    shop.sql("CREATE TABLE logins (token text PRIMARY KEY, customer_id int REFERENCES customer)")
    shop.sql("ALTER TABLE logins ADD at date")
    shop.sql("INSERT INTO logins VALUES (%s, 1)", TOKEN)
    rule = {"table": "logins", "key": "token", "counts_from": "at", "period": "1d"}
    shop.configure(map={"logins": {}}, rules={"tidy": rule | {"action": "delete"}})
    assert "without token" in upkeep("access", ADDRESS, "--out", "copy.zip").out
    assert TOKEN.encode() not in zipfile.ZipFile("copy.zip").read("data.json")


@pytest.mark.parametrize("typed", ["1,ä@example.org", '1, "ä@example.org"', '[1,"ä@example.org"]'])
def test_a_masked_key_of_several_columns_is_found_however_it_is_typed(app, upkeep, typed):
    app.sql("CREATE TABLE optins (list int, mail text, at date, PRIMARY KEY (list, mail))")
    app.sql("INSERT INTO optins VALUES (1, 'ä@example.org', '2020-01-01')")
    rule = {"table": "optins", "key": ["list", "mail"], "counts_from": "at", "period": "1y"}
    app.configure(rules={"tidy": rule | {"action": "delete"}})
    app.run("tidy")
    assert [r["action"] for r in upkeep("audit", "show", "optins", typed, "--json").json] == [
        "deleted"
    ]
