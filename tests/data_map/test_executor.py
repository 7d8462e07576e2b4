"""What a change may and may not do to the rows that it does not name."""

import pytest

from orchestration.common.errors import UpkeepError
from orchestration.database.function_text import read_function
from tests.support import archives
from tests.support.requests import erase, set_up, values

OLD = "date DEFAULT '2020-01-01'"


def declare(app, table, **rule):
    usual = {"table": table, "counts_from": "at", "period": "1y", "action": "delete"}
    app.configure(rules={"tidy": usual | rule})


@pytest.mark.parametrize(
    ("entry", "state"),
    [
        (None, "refused"),
        ({"on_erasure": "keep", "keep_reason": "tax"}, "refused"),
        (
            {
                "on_erasure": "keep",
                "keep_reason": "tax",
                "link": {"column": "user_id", "clear": True},
            },
            "done",
        ),
        ({"refers_to": "user_id"}, "done"),
    ],
)
def test_set_null_reaches_only_rows_for_which_the_map_allows_it(app, entry, state):
    set_up(
        app,
        """CREATE TABLE bills (id int PRIMARY KEY, user_id int REFERENCES users ON DELETE SET NULL);
           INSERT INTO bills VALUES (1, 1)""",
        'on_erasure = "delete"',
    )
    app.configure(map={"bills": entry})
    assert (erase(app).state, values(app, "user_id", "bills")) == (
        state,
        [1 if state == "refused" else None],
    )


def test_a_rule_that_would_strand_rows_is_refused_until_it_takes_them_along(app):
    set_up(
        app,
        f"""CREATE TABLE mails (id int PRIMARY KEY, user_id int REFERENCES users, at {OLD});
            CREATE TABLE files (id int PRIMARY KEY, kind text, parent text);
            INSERT INTO mails VALUES (1, 1);
            INSERT INTO files VALUES (1, 'Mail', '1'), (2, 'Post', '1')""",
        """[map.mails]
           [map.files]
           link = { column = "parent", to = "mails", when = { kind = "Mail" } }""",
    )
    declare(app, "mails")
    with pytest.raises(UpkeepError, match="The map hangs files on mails"):
        app.run("tidy")
    declare(app, "mails", related=[{"table": "files", "action": "delete"}])
    assert (app.run("tidy").done, values(app, "id", "files")) == (1, [2])


def test_an_owned_row_goes_with_the_last_row_that_a_rule_deletes(app):
    app.sql(
        f"""CREATE TABLE places (id int PRIMARY KEY); INSERT INTO places VALUES (1), (2), (3), (4);
            CREATE TABLE orders (id int PRIMARY KEY, place_id int REFERENCES places, at {OLD});
            CREATE TABLE depots (place_id int REFERENCES places); INSERT INTO depots VALUES (3);
            INSERT INTO orders VALUES (1, 1), (2, 2), (3, 3), (4, 1);
            INSERT INTO orders VALUES (5, 2, now())"""
    )
    app.configure(
        map={"orders": {}, "places": {"owned_by": "orders.place_id"}}, retention={"batch_size": 2}
    )
    declare(app, "orders", related=[{"table": "places", "action": "delete"}])
    assert (app.run("tidy").done, values(app, "id", "places")) == (4, [2, 3, 4])


def test_a_scrub_and_its_check_see_related_rows_behind_an_empty_column(app):
    app.sql(
        f"""CREATE TABLE tickets (id int PRIMARY KEY, body text, at {OLD});
            INSERT INTO tickets VALUES (1);
            CREATE TABLE replies (id int PRIMARY KEY, ticket text, body text);
            INSERT INTO replies VALUES (1, '1', 'x'), (2, '2', 'y')"""
    )
    scrub = {"action": "scrub", "personal": {"body": "null"}}
    declare(app, "tickets", **scrub, related=[{"table": "replies", "link": "ticket", **scrub}])
    check = "tidy_is_not_overdue"
    assert app.check(check)[check].ids == ["1"]
    assert ([app.run("tidy").done for _ in range(2)], values(app, "body", "replies")) == (
        [1, 0],
        [None, "y"],
    )
    assert app.check(check)[check].passed


@pytest.mark.parametrize("action", ["NO ACTION", "RESTRICT", "CASCADE", "SET NULL"])
@pytest.mark.slow
def test_rows_that_refer_to_their_own_table_go_in_an_order_that_works(app, action):
    app.sql(
        f"""CREATE TABLE posts (id int PRIMARY KEY,
                parent int REFERENCES posts ON DELETE {action}, at {OLD});
            INSERT INTO posts SELECT n, nullif(n - 1, 0) FROM generate_series(1, 30) n;
            INSERT INTO posts VALUES (31, 32), (32, 31), (40, NULL);
            INSERT INTO posts VALUES (41, 40, now())"""
    )
    app.configure(retention={"batch_size": 2})
    declare(app, "posts")
    assert list(app.run("tidy").refusals) == ["40"]
    assert app.sql("SELECT id, parent FROM posts ORDER BY id") == [(40, None), (41, 40)]


def test_only_a_copy_that_is_really_made_stops_a_rule(app):
    app.sql(
        f"""CREATE TABLE notes (id int PRIMARY KEY, at {OLD}); CREATE TABLE log (id int);
            INSERT INTO notes VALUES (1)"""
    )
    app.trigger("notes", "IF OLD.id = 2 THEN INSERT INTO log VALUES (2); END IF", "AFTER DELETE")
    declare(app, "notes")
    assert app.run("tidy").done == 1


def test_the_check_follows_a_trigger_into_the_functions_that_it_calls(app):
    app.sql(
        f"""CREATE TABLE notes (id int PRIMARY KEY, at {OLD}); CREATE TABLE log (id int);
            CREATE FUNCTION keep(int) RETURNS void LANGUAGE sql
                BEGIN ATOMIC INSERT INTO log VALUES ($1); END"""
    )
    app.trigger("notes", "PERFORM keep(OLD.id) /* INSERT INTO leads */", "AFTER DELETE")
    declare(app, "notes")
    check = "no_trigger_copies_removed_data"
    assert app.check(check)[check].ids == ["log (tidy)"]


@pytest.mark.parametrize(
    ("source", "writes"),
    [
        (
            '-- ü INSERT INTO a\nINSERT /* b */ INTO "S" . "T""x" VALUES (1)',
            [("INSERT", "S", 'T"x')],
        ),
        ("RAISE 'DELETE FROM a'; delete from only Log", [("DELETE", None, "log")]),
        (
            "EXECUTE 'UPDATE a SET b = ''c'''; EXECUTE $q$MERGE INTO d$q$",
            [("UPDATE", None, "a"), ("INSERT", None, "d")],
        ),
        ("EXECUTE 'INSERT INTO \"' || name", []),
    ],
)
def test_a_functions_text_is_read_as_postgresql_reads_it(source, writes):
    assert read_function(source).writes == writes


MAILS = f"""
CREATE TABLE mails (id int PRIMARY KEY, user_id int REFERENCES users, parent int, at {OLD});
CREATE TABLE parts (id int PRIMARY KEY, mail int, body text, name text, at {OLD});
CREATE TABLE scans (id int PRIMARY KEY, part int, at {OLD});
INSERT INTO mails VALUES (1, 1); INSERT INTO parts VALUES (2, 1); INSERT INTO scans VALUES (3, 2)"""
CHAIN = """[map.mails]
[map.parts]
link = { column = "mail", to = "mails" }
personal = { body = "null", name = "null" }
[map.scans]
link = { column = "part", to = "parts" }"""


def test_a_computed_link_may_lead_through_a_table_that_is_listed_earlier(app):
    set_up(app, MAILS, CHAIN)
    link = {"sql": "(SELECT mail FROM parts WHERE parts.id = part)"}
    related = [{"table": "parts"}, {"table": "scans", "link": link}]
    declare(app, "mails", related=[each | {"action": "delete"} for each in related])
    assert (app.run("tidy").done, app.count("scans")) == (1, 0)


def test_rows_that_are_left_behind_must_lose_all_their_personal_columns(app):
    set_up(app, MAILS, CHAIN)
    related = {"table": "parts", "action": "scrub", "personal": {"body": "null"}}
    declare(app, "mails", related=[related])
    with pytest.raises(UpkeepError, match=r"leave parts\.name behind"):
        app.run("tidy")


def test_a_tree_without_a_foreign_key_goes_from_its_leaves_and_stops_at_a_hold(app, upkeep):
    set_up(app, MAILS, '[map.mails]\nlink = ["user_id", { column = "parent", to = "mails" }]')
    app.sql("INSERT INTO mails (id, parent) VALUES (2, 1), (3, 2), (4, NULL), (6, NULL), (7, 6)")
    app.sql("INSERT INTO mails VALUES (5, NULL, 4, now())")
    app.configure(retention={"batch_size": 1})
    declare(app, "mails")
    upkeep("hold", "add", "mails", 7, "--reason", "a case")
    report = app.run("tidy")
    assert (list(report.refusals), report.held, values(app, "id", "mails")) == (
        ["4"],
        2,
        [4, 5, 6, 7],
    )


def test_a_hold_reaches_through_rows_that_were_archived_after_their_owners(app, upkeep):
    set_up(app, MAILS, CHAIN)
    for table in ("mails", "parts"):
        archives.declare(app, table, table=table, counts_from="at")
        assert app.run(table).done == 1
    upkeep("hold", "add", "users", 1, "--reason", "a case")
    declare(app, "scans")
    assert (app.run("tidy").held, app.count("scans")) == (1, 1)


def test_an_owned_row_is_restored_before_the_rows_that_point_at_it(app):
    app.sql(
        f"""CREATE TABLE places (id int PRIMARY KEY); INSERT INTO places VALUES (1);
            CREATE TABLE orders (id int PRIMARY KEY, place_id int REFERENCES places, at {OLD});
            INSERT INTO orders VALUES (1, 1)"""
    )
    app.configure(map={"orders": {}, "places": {"owned_by": "orders.place_id"}})
    related = [{"table": "places", "action": "delete"}]
    archives.declare(app, "tidy", table="orders", counts_from="at", related=related)
    app.run("tidy")
    assert archives.restore(app).restored == {"places": 1, "orders": 1}
