"""Access and erasure along a data map."""

import csv
import io
import json
import zipfile
from pathlib import Path

import pytest

from tests.support.application import everything_in
from tests.support.shop import ADDRESS, rows_by_table

OVERDUE = "no_erasure_is_overdue"


def erase(upkeep, *arguments):
    [request] = upkeep("erase", *arguments or [ADDRESS], "--yes", "--json").json["requests"]
    return request


def lines_with(app, text):
    return [line for line in everything_in(app.url).splitlines() if text in line]


@pytest.mark.slow
def test_an_erasure_works_across_the_map_and_gives_a_receipt(shop, upkeep):
    others = lines_with(shop, "TWO")
    assert "would be erased items 2" in upkeep("erase", ADDRESS).words
    request = erase(upkeep)
    receipt = request["receipt"]
    assert rows_by_table(receipt["erased"]) == {
        "customer": 1,
        "orders": 1,
        "items": 2,
        "address": 1,
    }
    assert [(line["table"], line["note"]) for line in receipt["kept"]] == [("invoices", "tax law")]
    assert [(line["table"], line["keys"]) for line in receipt["shared"]] == [("address", ["3"])]
    assert request["state"] == "done"
    assert lines_with(shop, "ONE") == []
    assert lines_with(shop, ADDRESS) == [f"public.invoices (1,1,{ADDRESS})"]
    assert lines_with(shop, "TWO") == others
    assert shop.row("customer", 1).do_not_contact
    assert request["reference"] in upkeep("request", "list").out
    assert (
        "kept invoices 1 1 tax law" in upkeep("request", "show", request["reference"].lower()).words
    )


@pytest.mark.parametrize(
    "typed",
    [
        ["Someone <ONE@example.org>"],
        ["mailto:one@example.org"],
        ["+49 30 23125-001", "--by-kind", "phone"],
    ],
)
def test_an_identifier_as_people_type_it(shop, upkeep, typed):
    assert upkeep("lookup", *typed, "--json").json == [
        {"table": "customer", "key": "1", "pseudonymized": False}
    ]


def test_what_is_no_identifier_is_refused_and_nobody_found_is_said(shop, upkeep, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n"))
    for typed in (
        ["Test"],
        ["-"],
        ["a@example.org, b@example.org"],
        ["x", "--by-kind", "phone"],
        ["1", "--by-kind", "number"],
    ):
        assert upkeep("erase", *typed, "--yes").status == 2
    assert shop.count("upkeep.erasures") == 0
    assert "Nobody found" in upkeep("erase", "nobody@example.org", "--yes").out


def test_another_kind_of_id_is_compared_exactly(shop, upkeep):
    shop.sql(
        "ALTER TABLE customer ADD code text; UPDATE customer SET code = (ARRAY['aB1', 'Ab1'])[id]"
    )
    shop.configure(map={"customer": {"identifiers": {"code": "code"}}})
    assert upkeep("erase", "aB1", "--by-kind", "code", "--yes", "--json").on_receipts(
        "erased", "customer"
    ) == ["1"]
    assert shop.column("SELECT code FROM customer ORDER BY id") == [None, "Ab1"]


def test_a_copy_keeps_the_request_open_and_red_until_it_is_gone_or_accepted(app, upkeep):
    app.sql("DROP TABLE leads; CREATE TABLE customers (id int PRIMARY KEY, email text, at date)")
    app.sql("INSERT INTO customers VALUES (1, %s)", ADDRESS)
    app.add("events", payload=json.dumps(ADDRESS))
    rule = {"table": "customers", "counts_from": "at", "period": "1y", "action": "scrub"}
    app.configure(rules={"x": rule | {"personal": {"email": "null"}}})
    printed = upkeep("erase", ADDRESS, "--yes")
    assert printed.status == 1
    assert "their data may remain in customers.email, events.payload" in printed.out
    [reference] = app.check(OVERDUE)[OVERDUE].ids

    app.sql("UPDATE customers SET email = NULL")
    assert "their data may remain in events.payload." in upkeep("request", "retry").out
    assert upkeep("request", "accept", reference, "--reason", f"{ADDRESS} agreed").status == 2
    accepted = upkeep(
        "request", "accept", reference, "--reason", "pruned next week", "--by", "privacy"
    )
    assert "privacy accepted events.payload" in accepted.out
    assert app.check(OVERDUE)[OVERDUE].passed
    assert app.value("SELECT hints FROM upkeep.erasures") == []


def test_the_search_sees_through_the_usual_encodings(app, upkeep):
    found = [
        "?to=j.o%2Bx%40example.org&a=b",
        "next=%2Fa%3Fto%3Dj.o%252Bx%2540example.org",
        "write+to+j.o%2Bx%40example.org",
        r'{"to":"line\nj.o\u002bx\u0040example.org"}',
        r'"{\"to\":\"j.o+x\\u0040example.org\"}"',
        "<a>j.o+x&#64;example.org</a>",
        "To: j.o+x=40exam=\r\nple.org",
        "(J.O+X@EXAMPLE.ORG).",
    ]
    others = ["aj.o+x@example.org", "j.o+x@example.org.uk", "j.o%40example.org"]
    app.sql("CREATE TABLE log (id serial PRIMARY KEY, line text, raw bytea, many text[])")
    found += [f"{'ü a@b.example ' * 99}{line} {'ü ' * 999}" for line in found]
    others += [f"{'x' * length}j.o+x@example.org" for length in range(280, 700, 100)]
    keys = [app.add("log", line=line) for line in found + others][: len(found)]
    keys += [
        app.add("log", raw=b"\0 j.o+x@example.org"),
        app.add("log", many=["j.o+x@example.org"]),
    ]
    app.configure(map={"log": {}})
    assert upkeep("erase", "j.o+x@example.org", "--json").on_receipts("notReached") == keys


def test_a_phone_number_is_found_in_text_and_a_declared_text_is_scrubbed(shop, upkeep):
    shop.sql("CREATE TABLE mails (id serial PRIMARY KEY, body text NOT NULL)")
    for number in ("+49 (0)30 231 250-01", "030/23125002"):
        shop.add("mails", body=f"Call {number} today")
    shop.configure(map={"mails": {"mentions": {"body": {"constant": "[erased]"}}}})
    assert erase(upkeep, "03023125001", "--by-kind", "phone")["state"] == "done"
    assert shop.column("SELECT body FROM mails ORDER BY id") == [
        "[erased]",
        "Call 030/23125002 today",
    ]


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [
        (
            "ALTER TABLE address ADD CONSTRAINT filled CHECK (street IS NOT NULL OR id > 1)",
            "constraint filled",
        ),
        (
            "CREATE TABLE labels (order_id int, line int, FOREIGN KEY (order_id, "
            "line) REFERENCES items ON DELETE CASCADE); INSERT INTO labels VALUES (1, 2)",
            "would cascade into rows of labels",
        ),
    ],
    ids=["constraint", "cascade"],
)
def test_a_refusal_anywhere_leaves_the_whole_person_as_they_were(shop, upkeep, obstacle, cause):
    shop.sql(obstacle)
    before = lines_with(shop, "ONE")
    printed = upkeep("erase", ADDRESS, "--yes")
    assert cause in printed.err
    assert lines_with(shop, "ONE") == before
    assert not shop.check(OVERDUE)[OVERDUE].passed


@pytest.mark.slow
def test_a_hold_on_a_person_protects_what_belongs_to_them_and_the_erasure_waits(shop, upkeep):
    rule = {"table": "items", "key": ["order_id", "line"], "period": "0s", "action": "delete"}
    shop.configure(rules={"tidy": rule | {"counts_from": {"sql": "'2020-01-01'::date"}}})
    [hold] = upkeep("hold", "add", "--person", ADDRESS, "--reason", "case 1", "--json").json
    assert shop.run("tidy").ids == ['["2", "1"]']
    request = erase(upkeep)
    assert request["state"] == "held"
    assert len(lines_with(shop, "ONE")) == 4

    near = "no_request_is_near_its_due_date"
    shop.sql("UPDATE upkeep.requests SET due_at = now() + interval '3 days'")
    shop.sql("UPDATE customer SET created = '2020-01-01'")
    assert shop.check(near)[near].ids == [request["reference"]]
    upkeep("request", "accept", request["reference"], "--reason", "told of the delay")
    assert shop.check(near)[near].passed
    assert upkeep("hold", "release", hold["id"], "--json").on_receipts("erased", "customer") == [
        "1"
    ]
    assert lines_with(shop, "ONE") == []


def test_upkeeps_copies_of_a_held_row_stay(app, upkeep):
    key = app.add_lead(company_name=ADDRESS, email=ADDRESS, progress_deadline="2020-01-01")
    app.run("expire_lead_protection")
    upkeep("hold", "add", "leads", key, "--reason", "case 1")
    assert set(rows_by_table(erase(upkeep)["receipt"]["held"])) == {
        "leads",
        "upkeep.outbox",
        "upkeep.events",
    }
    assert ADDRESS in app.messages()[0].body


@pytest.mark.slow
def test_one_of_a_leads_contacts_is_erased_without_their_colleagues(app, upkeep):
    app.sql("CREATE TABLE contacts (id serial PRIMARY KEY, lead bigint, name text, email text)")
    personal = {"name": "null", "email": "null"}
    related = {"table": "contacts", "link": "lead", "action": "scrub", "personal": personal}
    app.configure(tables={"leads": {"related": [related]}})
    lead = app.add_lead(email="first@example.org")
    for name in ("first", "second", "third"):
        app.add("contacts", lead=lead, name=name, email=f"{name}@example.org")
    app.add("contacts", lead=lead, name="fourth")

    assert rows_by_table(erase(upkeep, "second@example.org")["receipt"]["erased"]) == {
        "contacts": 1
    }
    assert app.row("leads", lead).email == "first@example.org"
    assert "would be shared contacts 3" in upkeep("erase", "first@example.org").words
    erase(upkeep, "first@example.org")
    assert app.column("SELECT name FROM contacts ORDER BY id") == [None, None, "third", "fourth"]
    assert app.row("leads", lead).pseudonymized_at is None, "the colleagues' turn is still to come"


@pytest.mark.parametrize(
    ("trigger", "state"),
    [
        ("IF NEW.email IS NOT NULL THEN NEW.normal := lower(NEW.email); END IF", "done"),
        ("NEW.normal := coalesce(lower(NEW.email), OLD.normal)", "refused"),
    ],
)
def test_a_derived_column_is_read_back(app, upkeep, trigger, state):
    app.sql("ALTER TABLE leads ADD normal text")
    app.trigger("leads", trigger, "BEFORE INSERT OR UPDATE")
    leads = {"personal": {"normal": "derived"}, "meanings": {"converted": "stage = 2"}}
    app.configure(tables={"leads": leads})
    key = app.add_old_lead(email=ADDRESS)
    app.run("pseudonymize_leads")
    assert erase(upkeep)["state"] == state
    assert (app.row("leads", key).normal is None) == (state == "done")


@pytest.mark.slow
def test_what_a_history_trigger_copies_is_erased_or_else_named(shop, upkeep):
    shop.sql("CREATE TABLE history (kind text, row_id text, old jsonb, id serial PRIMARY KEY)")
    shop.trigger(
        "customer", "INSERT INTO history VALUES ('customer', OLD.id, to_jsonb(OLD))", "AFTER UPDATE"
    )
    assert "would also change history" in upkeep("erase", ADDRESS).out
    assert rows_by_table(erase(upkeep, "two@example.org")["receipt"]["notReached"]) == {
        "history": 1
    }
    link = {"sql": "CASE WHEN kind = 'customer' THEN row_id END", "to": "customer"}
    shop.configure(map={"history": {"link": link, "on_erasure": "delete"}})
    assert erase(upkeep)["state"] == "done"
    assert lines_with(shop, "ONE") == []


@pytest.mark.slow
def test_the_drafted_keys_pass_neither_a_manager_nor_a_team(app, upkeep):
    app.sql(
        "CREATE TABLE staff (id int PRIMARY KEY, email text, manager_id int REFERENCES staff);"
        "CREATE TABLE teams (id int PRIMARY KEY, owner_id int REFERENCES staff, motto text);"
        "CREATE TABLE projects (id int PRIMARY KEY, manager_id int REFERENCES staff, motto text);"
        "CREATE TABLE seats (id int PRIMARY KEY, staff_id int NOT NULL REFERENCES staff, "
        "team_id int REFERENCES teams, motto text);"
        "CREATE TABLE chats (id int PRIMARY KEY, sender int REFERENCES staff, "
        "reader int REFERENCES staff, motto text);"
        f"INSERT INTO staff VALUES (1, '{ADDRESS}', NULL), (2, 'two@example.org', 1);"
        "INSERT INTO teams VALUES (1, 1); INSERT INTO projects VALUES (1, 1);"
        "INSERT INTO seats VALUES (1, 1, 1), (2, 2, 1); INSERT INTO chats VALUES (1, 1, "
        "1), (2, 1, 2)"
    )
    mottos = {
        name: {"personal": {"motto": "null"}} for name in ("teams", "projects", "seats", "chats")
    }
    app.configure(map={"staff": {"identifiers": {"email": "email"}}, **mottos})
    upkeep("discover", "--yes")
    receipt = erase(upkeep)["receipt"]
    erased = {line["table"]: line["keys"] for line in receipt["erased"]}
    assert erased == {"staff": ["1"], "seats": ["1"], "chats": ["1", "2"]}
    assert "projects has personal data that no request reaches" in upkeep("doctor").out


def test_a_key_that_is_the_address_stays_out_of_every_record(app, upkeep):
    app.sql(
        "CREATE TABLE subscribers (email text PRIMARY KEY); "
        "CREATE TABLE clicks (email text, url text)"
    )
    app.sql(
        f"INSERT INTO subscribers VALUES ('{ADDRESS}'); "
        f"INSERT INTO clicks VALUES ('{ADDRESS}'), ('{ADDRESS}')"
    )
    link = {"column": "email", "to": "subscribers"}
    gone = {"on_erasure": "delete"}
    app.configure(
        map={
            "subscribers": {"identifiers": {"email": "email"}, **gone},
            "clicks": {"link": link, **gone},
        }
    )
    upkeep("access", ADDRESS, "--out", "copy.zip")
    assert rows_by_table(erase(upkeep)["receipt"]["erased"]) == {"subscribers": 1, "clicks": 2}
    assert lines_with(app, ADDRESS) == []


@pytest.mark.slow
def test_someone_who_comes_back_is_not_erased_by_a_retry_or_a_replay(shop, upkeep):
    shop.configure(map={"customer": {"created": "created"}})
    shop.add("events", payload=json.dumps(ADDRESS))
    assert erase(upkeep)["state"] == "copies_remain"
    upkeep("obligations", "export", "kept.json")
    shop.add("customer", id=3, email=ADDRESS, name="BACK")
    shop.sql("DELETE FROM events")
    assert upkeep("request", "retry", "--json").json["requests"][0]["state"] == "done"
    assert (
        upkeep("obligations", "apply", "kept.json", "--json").on_receipts("erased", "customer")
        == []
    )
    assert shop.row("customer", 3).name == "BACK"


def test_an_access_file_has_a_page_json_and_csv_and_no_secret(shop, upkeep):
    printed = upkeep("access", ADDRESS, "--out", "copy.zip")
    assert "without password_hash" in printed.out
    assert Path("copy.zip").stat().st_mode & 0o777 == 0o600
    with zipfile.ZipFile("copy.zip") as file:
        files = {name: file.read(name).decode("utf-8-sig") for name in file.namelist()}
    data = json.loads(files["data.json"])
    assert {table: len(rows) for table, rows in data.items()} == {
        "customer": 1,
        "orders": 1,
        "items": 2,
        "invoices": 1,
        "address": 1,
    }
    assert "&lt;b&gt;ONE" in files["index.html"]
    assert next(csv.DictReader(io.StringIO(files["csv/orders.csv"])))["note"] == "'=ONE note"
    assert [word for word in ("SECRET", "TWO", "BOTH") if word in "".join(files.values())] == []
    assert [each["type"] for each in upkeep("request", "list", "--json").json] == ["access"]
    assert upkeep("access", ADDRESS, "--out", "copy.zip").status == 2


@pytest.mark.parametrize(
    ("entry", "told"),
    [
        ({"order": {}}, "There is no table order"),
        ({"address": {"owned_by": ["custmer.address_id"]}}, "did you mean customer?"),
        ({"orders": {"personal": {"notes": "null"}}}, "did you mean note?"),
        ({"customer": {"personal": {"email": "null"}}}, "customer.email is NOT NULL"),
        ({"again": {"table": "orders"}}, "name the same table"),
    ],
)
def test_a_mistake_in_the_map_is_named_before_anything_is_registered(shop, upkeep, entry, told):
    shop.configure(map=entry)
    assert told in upkeep("erase", ADDRESS, "--yes").err
    assert shop.count("upkeep.erasures") == 0


@pytest.mark.slow
def test_a_request_appears_as_a_run_without_the_identifier(shop, upkeep, instance):
    request = erase(upkeep)
    run = upkeep("run", "follow_up_requests", "--json").json
    assert [each["reference"] for each in run["requests"]] == [request["reference"]]
    assert upkeep("request", "show", request["reference"], "--json").json["runId"] == run["run_id"]
    assert ADDRESS not in everything_in(shop.dagster_url)


def test_doctor_prints_the_indexes_that_a_walk_needs(shop, upkeep):
    notes = [note for note in upkeep("doctor", "--json").json if note["area"] == "privacy"]
    assert "run: CREATE INDEX CONCURRENTLY ON public.orders (customer_id);" in [
        note["fix"] for note in notes
    ]
