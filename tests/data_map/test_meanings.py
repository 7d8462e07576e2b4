"""Each key has a stated meaning, or the one default, or stops the request that reaches it."""

import pytest

from orchestration.common.errors import ConflictError, UpkeepError
from tests.support.archives import declare
from tests.support.requests import A, B, erase, handed_over, ids, set_up, values

VISITS = """
CREATE TABLE visits (
    id int PRIMARY KEY, patient_id int REFERENCES users, doctor_id int REFERENCES users, note text,
    at date DEFAULT '2020-01-01');
INSERT INTO visits VALUES (1, 1, 2, 'flu')"""
NOTE = '[map.visits]\npersonal = { note = "null" }\n'


@pytest.mark.parametrize(
    ("target", "column", "is_link"),
    [
        ("companies", "company_id", True),
        ("customer", "customers_id", True),
        ("addresses", "address_id", True),
        ("people", "Person_ID", True),
        ("customer", "customer_reference", False),
        ("customer", "owner_id", False),
    ],
)
def test_the_default_is_the_targets_name_with_id(app, target, column, is_link):
    app.sql(
        f"""CREATE TABLE {target} (id int PRIMARY KEY, email text);
            CREATE TABLE payments (id int PRIMARY KEY, "{column}" int REFERENCES {target},
                iban text);
            INSERT INTO {target} VALUES (1, '{A}'); INSERT INTO payments VALUES (1, 1, 'DE02')"""
    )
    payments = {"personal": {"iban": "null"}}
    app.configure(map={target: {"identifiers": {"email": "email"}}, "payments": payments})
    expected = ("done", [None]) if is_link else ("refused", ["DE02"])
    assert (erase(app).state, values(app, "iban", "payments")) == expected


@pytest.mark.slow
def test_an_unstated_key_refuses_both_requests_and_their_months_run(app, upkeep):
    set_up(app, VISITS, NOTE + "mentions = { note = 'null' }")
    app.sql("INSERT INTO visits VALUES (2, NULL, NULL, %s)", A)
    erasure, access = upkeep("erase", A, "--yes"), upkeep("access", A, "--out", "a.zip")
    for printed in (erasure, access):
        assert printed.status == 1
        assert 'link = ["patient_id"]' in printed.err
        assert 'refers_to = ["doctor_id"]' in printed.err
    assert (values(app, "note", "visits"), values(app, "email", "users")) == (["flu", A], [A, B])
    assert "visits.doctor_id" in upkeep("doctor").out
    app.sql("UPDATE upkeep.requests SET due_at = now() + interval '3 days' WHERE type = 'access'")
    check = "no_request_is_near_its_due_date"
    assert app.check(check)[check].count == 1
    before = upkeep("request", "list", "--json").json

    app.configure(map={"visits": {"link": "patient_id", "refers_to": ["doctor_id"]}})
    assert ids(handed_over(app)) == {"users": [1], "visits": [1]}
    (asked,) = (each["reference"] for each in before if each["type"] == "access")
    assert upkeep("request", "accept", asked, "--reason", "a mention").status == 0
    assert (erase(app).state, values(app, "note", "visits")) == ("done", [None, None])
    after = upkeep("request", "list", "--json").json
    assert [(r["id"], r["dueAt"], "done") for r in before] == [
        (r["id"], r["dueAt"], r["state"]) for r in after
    ]
    assert app.value("SELECT fingerprints FROM upkeep.requests WHERE type = 'access'") == []


def test_an_unstated_key_that_no_row_of_the_person_touches_refuses_nothing(app):
    set_up(app, VISITS.replace("(1, 1, 2,", "(1, 2, 2,"), NOTE)
    assert erase(app).state == "done"


def test_an_unstated_key_of_archived_rows_refuses_even_if_nobody_is_found(app):
    set_up(app, VISITS, NOTE)
    declare(app, "tidy", table="visits", counts_from="at")
    app.run("tidy")
    app.sql("DELETE FROM users")
    assert erase(app).state == "refused"
    with pytest.raises(ConflictError, match="patient_id"):
        handed_over(app)


@pytest.mark.parametrize("clear", [False, True])
def test_a_row_that_refers_to_a_person_is_not_theirs(app, clear):
    set_up(app, VISITS, NOTE + 'link = "patient_id"')
    app.configure(map={"visits": {"refers_to": {"column": "doctor_id", "clear": clear}}})
    assert ids(handed_over(app, B)) == {"users": [2]}
    assert erase(app, B).receipt.shared == []
    assert app.sql("SELECT doctor_id, note FROM visits") == [(None if clear else 2, "flu")]
    assert app.audited("reference_cleared") == ["1"] * clear


def test_a_held_row_keeps_its_reference(app, upkeep):
    set_up(
        app,
        VISITS,
        NOTE + 'link = "patient_id"\nrefers_to = { column = "doctor_id", clear = true }',
    )
    upkeep("hold", "add", "users", 1, "--reason", "a case")
    assert (erase(app, B).state, values(app, "doctor_id", "visits")) == ("held", [2])


@pytest.mark.parametrize(("stated", "held"), [({}, 1), ({"refers_to": "doctor_id"}, 0)])
def test_for_a_hold_an_unstated_key_is_a_link(app, upkeep, stated, held):
    set_up(app, VISITS)
    rule = {"table": "visits", "counts_from": "at", "period": "1y", "action": "delete"}
    app.configure(rules={"tidy": rule}, map={"visits": stated} if stated else {})
    upkeep("hold", "add", "users", 2, "--reason", "a case")
    assert (app.run("tidy").held, app.count("visits")) == (held, held)


@pytest.mark.parametrize("orders", ["keep", "scrub"])
def test_related_changes_no_erasure_and_what_it_alone_names_is_reported(app, upkeep, orders):
    set_up(
        app,
        """CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users, at date);
           CREATE TABLE items (id int PRIMARY KEY, order_id int REFERENCES orders);
           INSERT INTO orders VALUES (1, 1, now()); INSERT INTO items VALUES (1, 1)""",
    )
    related = [{"table": "items", "link": "order_id", "action": "delete"}]
    declare(app, "tidy", table="orders", counts_from="at", related=related)
    reason = {"keep_reason": "tax"} if orders == "keep" else {}
    app.configure(map={"orders": {"on_erasure": orders, **reason}})
    assert (erase(app).state, app.count("items")) == ("copies_remain", 1)
    upkeep("request", "retry")
    assert upkeep("request", "list", "--json").json[0]["state"] == "copies_remain"


def test_a_key_to_a_table_that_has_data_and_no_owner_must_be_stated(app):
    set_up(
        app,
        """CREATE TABLE profiles (id int PRIMARY KEY, bio text);
           INSERT INTO profiles VALUES (1, 'x');
           ALTER TABLE users ADD profile_id int REFERENCES profiles;
           UPDATE users SET profile_id = 1 WHERE id = 1""",
        '[map.profiles]\npersonal = { bio = "null" }',
    )
    assert 'owned_by = ["users.profile_id"]' in erase(app).receipt.refused[0].note


def test_a_key_cannot_have_two_meanings(app):
    set_up(app, VISITS, NOTE + 'link = "doctor_id"\nrefers_to = "doctor_id"')
    with pytest.raises(UpkeepError, match="both link and refers_to"):
        erase(app)


def test_a_temporal_key_is_refused_by_name(app):
    set_up(app, VISITS, NOTE + 'link = "patient_id"\nrefers_to = "doctor_id"')
    # This is how PostgreSQL 18 records one.
    app.sql(
        """UPDATE pg_constraint SET conpfeqop = ARRAY['&&(anyrange, anyrange)'::regoperator::oid]
           WHERE conname = 'visits_patient_id_fkey'"""
    )
    with pytest.raises(ConflictError, match=r"visits\.patient_id is a temporal foreign key"):
        handed_over(app)


def test_equal_values_in_other_spellings_lead_to_the_same_owner(app):
    set_up(
        app,
        f"""CREATE EXTENSION citext; ALTER TABLE users ALTER email TYPE citext, ADD UNIQUE (email);
            CREATE TABLE mails (id int PRIMARY KEY, a citext REFERENCES users (email),
                                b citext REFERENCES users (email));
            INSERT INTO mails VALUES (1, upper('{A}'), upper('{B}'))""",
        '[map.mails]\nlink = ["a", "b"]',
    )
    assert ids(handed_over(app)) == {"users": [1]}


@pytest.mark.parametrize(
    ("kind", "stored", "column"),
    [
        ("int[]", "{1}", "of"),
        ("jsonb", '{"u": [{"id": 1}]}', "of->u->id"),
        ("json", '{"u": [1]}', "of->u"),
    ],
)
def test_a_link_that_is_a_list_is_refused_by_name(app, kind, stored, column):
    set_up(
        app,
        f"CREATE TABLE logs (id int PRIMARY KEY, of {kind} DEFAULT '{stored}')",
    )
    app.add("logs", id=1)
    app.configure(map={"logs": {"link": {"column": column, "to": "users"}}})
    with pytest.raises(UpkeepError, match="is a list, and a link must be one value"):
        erase(app)
