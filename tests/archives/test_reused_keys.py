"""A key says nothing about whose a row is, once somebody else may have been given it."""

from pathlib import Path

import pytest

from orchestration.data_map.pseudonyms import Pseudonyms
from tests.support.archives import (
    access,
    declare,
    erase,
    restore,
    retry,
    words_in_archive,
)
from tests.support.shop import ADDRESS

NEWCOMER = "new@example.org"
UNDECIDED = ["items (archived)", "orders (archived)"]


@pytest.fixture
def shop(shop):
    shop.sql("DELETE FROM invoices; UPDATE customer SET referrer_id = NULL")
    shop.sql("UPDATE orders SET recipient_id = NULL")
    # A time that all rows have must not make two of them the same.
    shop.sql("ALTER TABLE customer ADD valid_until timestamptz DEFAULT '2099-12-31 00:00+01'")
    shop.sql("ALTER TABLE customer ADD terms timestamptz DEFAULT '2018-05-24 14:03:27.123Z'")
    shop.sql("ALTER TABLE customer ADD campaign timestamptz")
    shop.trigger("customer", "NEW.campaign := '2019-01-02 03:04:05Z'", "BEFORE INSERT OR UPDATE")
    shop.sql("UPDATE customer SET name = name")
    return shop


ORDERS = {
    "orders": {"refers_to": ["recipient_id"], "personal": {"note": "null"}},
    "items": {"on_erasure": "delete"},
}


def give_key_to_newcomer(app):
    app.sql("DELETE FROM customer WHERE id = 1")
    app.sql("INSERT INTO customer (id, email, name) VALUES (1, %s, 'NEW')", NEWCOMER)


@pytest.mark.slow
@pytest.mark.parametrize("evidence", ["archived", "created", None])
def test_a_newcomer_gets_nothing_of_the_one_before(shop, evidence):
    shop.run("tidy")
    if evidence == "archived":
        declare(shop, "forget", table="customer", counts_from="created", period="0s", filter="id=1")
        shop.run("forget")
    elif evidence == "created":
        shop.configure(map={"customer": {"created": "created"}})
    give_key_to_newcomer(shop)

    assert access(shop, NEWCOMER) == ({}, [] if evidence else UNDECIDED)
    assert len(access(shop)[0]["items"]) == 2
    if evidence == "archived":
        assert restore(shop, "forget").reasons == {"customer: its key belongs to another row now"}
    report = restore(shop)
    assert (report.refused, shop.column("SELECT id FROM orders")) == (
        {"orders": 1, "items": 2},
        [2],
    )

    assert erase(shop).state == "done"
    assert (words_in_archive(), shop.row("customer", 1).name) == (["TWO"], "NEW")
    assert restore(shop).refused["orders"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("evidence", ["archived", None])
def test_a_newcomers_erasure_destroys_nothing_of_the_one_before(shop, evidence):
    shop.run("tidy")
    if evidence:
        declare(shop, "forget", table="customer", counts_from="created", period="0s", filter="id=1")
        shop.run("forget")
    give_key_to_newcomer(shop)
    shop.sql("INSERT INTO orders (id, customer_id, note) VALUES (1, 1, 'NEW note')")
    shop.run("tidy")
    assert [row["note"] for row in access(shop)[0]["orders"]] == ["=ONE note"]

    request = erase(shop, NEWCOMER)
    assert words_in_archive() == ["ONE", "TWO"]
    assert request.receipt.unaccepted == ([] if evidence else UNDECIDED)


@pytest.mark.slow
def test_a_key_that_an_erasure_has_freed_leads_to_nobody(shop):
    shop.configure(map={"customer": {"on_erasure": "delete", "set": None, "personal": None}})
    shop.run("tidy")
    erase(shop)
    give_key_to_newcomer(shop)
    shop.sql("INSERT INTO orders (id, customer_id, note) VALUES (3, 1, 'NEW note')")
    shop.run("tidy")

    rows, undecided = access(shop, NEWCOMER)
    assert ([row["id"] for row in rows["orders"]], undecided) == (["3"], [])
    assert restore(shop).refused["orders"] == 1
    assert shop.column("SELECT note FROM orders WHERE customer_id = 1") == ["NEW note"]


@pytest.mark.slow
@pytest.mark.parametrize("change", ["address", "pseudonym"])
def test_a_person_whose_row_has_changed_is_still_found(shop, change):
    if change == "pseudonym":
        shop.sql("UPDATE customer SET created = NULL, phone = NULL")
    shop.configure(pseudonym_keys="a-key-0123456789")
    shop.run("tidy")
    address = "moved@example.org" if change == "address" else ADDRESS
    stored = address if change == "address" else Pseudonyms(shop.settings).of(ADDRESS)
    shop.sql("UPDATE customer SET email = %s, phone = NULL WHERE id = 1", stored)

    rows, undecided = access(shop, address)
    assert (list(rows), undecided) == (["items", "orders"], [])
    assert restore(shop).reasons == set()
    assert (erase(shop, address).state, words_in_archive()) == ("done", ["TWO"])


@pytest.mark.slow
def test_where_nothing_tells_a_person_decides(shop, upkeep):
    shop.sql("UPDATE customer SET created = NULL, phone = NULL")
    shop.run("tidy")
    shop.sql("UPDATE customer SET email = 'moved@example.org' WHERE id = 1")
    assert "--trust-keys" in upkeep("archive", "restore", "tidy", "--yes").err
    assert upkeep("archive", "restore", "tidy", "--yes", "--trust-keys").status == 0

    request = erase(shop, "moved@example.org")
    assert (request.state, words_in_archive()) == ("copies_remain", ["ONE", "TWO"])
    assert f"items: it waits for the erasure {request.reference}" in restore(shop).reasons
    for line in request.receipt.undecided:
        printed = upkeep("request", "erase", request.reference, line.table, *line.keys, "--yes")
    assert ("It is complete" in printed.out, words_in_archive()) == (True, ["TWO"])


@pytest.mark.slow
def test_access_is_not_answered_until_a_person_has_decided(shop, upkeep):
    shop.configure(map={"orders": None, "address": None, "items": None})
    shop.sql("UPDATE customer SET created = NULL; ALTER TABLE customer ALTER created DROP DEFAULT")
    shop.run("tidy")
    shop.configure(map=ORDERS)

    refused = upkeep("access", ADDRESS, "--out", "a.zip")
    assert (refused.status, "or somebody else's: orders 1." in refused.err) == (1, True)
    [request] = upkeep("request", "list", "--json").json
    assert (request["state"], Path("a.zip").exists()) == ("refused", False)
    assert access(shop, undecided="omit") == ({}, ["orders (archived)"])
    rows, undecided = access(shop, undecided="include")
    assert ({k: len(v) for k, v in rows.items()}, undecided) == ({"items": 2, "orders": 1}, [])
    assert upkeep("access", ADDRESS, "--out", "a.zip", "--undecided", "include").status == 0
    decisions = "SELECT details ->> 'undecided' FROM upkeep.audit_records WHERE action = %s"
    assert sorted(shop.column(decisions, "access_requested")) == ["include", "include", "omit"]


@pytest.mark.slow
def test_rows_that_were_archived_before_the_map_knew_them_are_found_by_their_links(shop):
    shop.configure(map={"orders": None, "address": None, "items": None})
    shop.sql(
        """INSERT INTO customer (id, email) VALUES (3, 'three@example.org');
           INSERT INTO orders (id, customer_id, note) VALUES (3, 3, 'NEW note'), (4, NULL, NULL)"""
    )
    shop.run("tidy")
    shop.configure(map=ORDERS)
    shop.sql("DELETE FROM customer WHERE id = 3")
    shop.sql("INSERT INTO customer (id, email) VALUES (3, %s)", NEWCOMER)

    assert {table: len(rows) for table, rows in access(shop)[0].items()} == {
        "items": 2,
        "orders": 1,
    }
    assert (erase(shop).state, words_in_archive()) == ("done", ["TWO", "NEW"])
    assert erase(shop, NEWCOMER).receipt.unaccepted == ["orders (archived)"]
    assert (retry(shop).state, words_in_archive()) == ("copies_remain", ["TWO", "NEW"])


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", ", born timestamptz"], ids=["a sequence", "a past time"])
def test_what_only_looks_old_does_not_make_a_newcomer_the_owner_of_unnoted_rows(app, more):
    app.sql(
        f"CREATE TABLE people (id serial PRIMARY KEY, email text{more});"
        "CREATE TABLE notes (id int PRIMARY KEY, people_id int REFERENCES people, text text);"
        "INSERT INTO people (email) VALUES ('one@example.org');"
        "INSERT INTO notes VALUES (1, 1, 'ONE')"
    )
    declare(app, "tidy", table="notes", counts_from={"sql": "date '2020-01-01'"})
    app.run("tidy")
    app.sql("TRUNCATE people, notes RESTART IDENTITY")
    app.add("people", email=NEWCOMER, **{"born": "1980-01-01"} if more else {})
    people = {"identifiers": {"email": "email"}}
    app.configure(map={"people": people, "notes": {"on_erasure": "delete"}})

    assert access(app, NEWCOMER) == ({}, ["notes (archived)"])
    assert (erase(app, NEWCOMER).state, words_in_archive()) == ("copies_remain", ["ONE"])


@pytest.mark.parametrize(
    ("kind", "column", "value", "others"),
    [
        ("phone", "text", "n/a", 0),
        ("phone", "text", "+49 30 1234567", 2),
        ("tax_id", "text DEFAULT 'none'", "none", 0),
        ("tax_id", "text", "none", 2),
    ],
    ids=["no number", "a switchboard", "a default", "a filler"],
)
@pytest.mark.slow
def test_what_many_rows_have_does_not_make_two_of_them_the_same(app, kind, column, value, others):
    app.sql(
        f"""CREATE TABLE people (id int PRIMARY KEY, email text, more {column});
            CREATE TABLE notes (id int PRIMARY KEY, people_id int REFERENCES people, text text);
            INSERT INTO people SELECT n, n || '@example.org', '{value}'
            FROM generate_series(1, {1 + others}) n;
            INSERT INTO notes VALUES (1, 1, 'ONE')"""
    )
    people = {"identifiers": {"email": "email", kind: "more"}}
    app.configure(map={"people": people, "notes": {"on_erasure": "delete"}})
    declare(app, "tidy", table="notes", counts_from={"sql": "date '2020-01-01'"})
    app.run("tidy")
    app.sql("DELETE FROM people WHERE id = 1")
    app.add("people", id=1, email=NEWCOMER, more=value)

    assert restore(app).refused == {"notes": 1}
    assert access(app, NEWCOMER) == ({}, ["notes (archived)"])
    assert (erase(app, NEWCOMER).state, words_in_archive()) == ("copies_remain", ["ONE"])


@pytest.mark.slow
def test_a_number_in_common_does_not_outweigh_the_stated_time_of_creation(shop):
    shop.configure(map={"customer": {"created": "created"}})
    shop.run("tidy")
    phone = shop.row("customer", 1).phone
    give_key_to_newcomer(shop)
    shop.sql("UPDATE customer SET phone = %s WHERE id = 1", phone)
    assert access(shop, NEWCOMER) == ({}, UNDECIDED)


@pytest.mark.parametrize("archived_again", [False, True])
def test_children_stay_out_where_only_the_key_shows_their_parent_to_be_the_same(
    app, archived_again
):
    app.sql(
        """CREATE TABLE tickets (id int PRIMARY KEY, subject text);
           CREATE TABLE replies (id int PRIMARY KEY, ticket_id int REFERENCES tickets);
           INSERT INTO tickets VALUES (1, 'ONE'); INSERT INTO replies VALUES (1, 1)"""
    )
    related = [{"table": "replies", "link": "ticket_id", "action": "delete"}]
    declare(app, "tidy", table="tickets", counts_from={"sql": "date '2020-01-01'"}, related=related)
    app.run("tidy")
    restore(app)
    app.run("tidy") if archived_again else app.sql("TRUNCATE tickets, replies")
    app.sql("INSERT INTO tickets VALUES (1, 'NEW')")

    assert any("give --trust-keys" in reason for reason in restore(app).reasons)
    assert app.count("replies") == 0
    assert restore(app, trust_keys=True).restored["replies"] == 1


@pytest.mark.slow
def test_an_undecided_row_can_be_found_by_its_mask_and_named_by_its_key(app, upkeep):
    app.sql(
        f"""CREATE TABLE people (id int PRIMARY KEY, email text);
            CREATE TABLE notes (people_id int REFERENCES people, name text, text text,
                                PRIMARY KEY (people_id, name));
            INSERT INTO people VALUES (1, '{ADDRESS}'); INSERT INTO notes VALUES (1, 'a', 'ONE')"""
    )
    old = {"sql": "date '2020-01-01'"}
    declare(app, "tidy", table="notes", key=["people_id", "name"], counts_from=old)
    app.run("tidy")
    people = {"identifiers": {"email": "email"}}
    app.configure(map={"people": people, "notes": {"on_erasure": "delete"}})
    request = erase(app)
    [line] = request.receipt.undecided
    [found] = upkeep("lookup", line.keys[0], "--json").json
    assert (found["table"], found["key"]) == ("notes (archived)", '["1", "a"]')
    assert upkeep("request", "erase", request.reference, line.table, "1,a", "--yes").status == 0
    assert words_in_archive() == []
