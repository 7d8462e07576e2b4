"""Rows that have to do with more than one person."""

import json

import pytest

from orchestration.common.errors import UsageError
from tests.support.archives import archived_text, declare, restore
from tests.support.requests import A, B, erase, handed_over, ids, set_up, values

LIKES = """
CREATE TABLE posts (id int PRIMARY KEY, user_id int REFERENCES users);
CREATE TABLE likes (
    id int PRIMARY KEY, user_id int REFERENCES users,
        post_id int REFERENCES posts ON DELETE CASCADE);
INSERT INTO posts VALUES (1, 1), (2, 2); INSERT INTO likes VALUES (1, 2, 1), (2, 1, 2), (3, 2, 2)"""
CHATS = """
CREATE TABLE chats (id int PRIMARY KEY, a int REFERENCES users, b int REFERENCES users, body text,
                    at date DEFAULT '2020-01-01');
INSERT INTO chats VALUES (1, 1, 2, 'BOTH')"""
CHATS_MAP = '[map.chats]\nlink = ["a", "b"]\non_erasure = "delete"\nwhen_shared = "keep"'


def test_a_like_goes_with_its_author_or_its_post_and_only_its_author_gets_it(app):
    set_up(app, LIKES, '[map.posts]\non_erasure = "delete"')
    app.configure(map={"likes": {"link": ["user_id", "post_id"], "on_erasure": "delete"}})
    assert "would cascade into rows of likes" in erase(app).receipt.refused[0].note
    app.configure(map={"likes": {"when_shared": "erase"}})
    assert ids(handed_over(app)) == {"users": [1], "posts": [1], "likes": [2]}
    assert (erase(app).state, values(app, "id", "likes")) == ("done", [3])


def test_a_follower_does_not_share_the_profile(app):
    set_up(
        app,
        """CREATE TABLE accounts (id int PRIMARY KEY, name text);
           INSERT INTO accounts VALUES (1, 'A'), (2, 'B');
           ALTER TABLE users ADD account_id int REFERENCES accounts;
           UPDATE users SET account_id = id;
           CREATE TABLE follows (id int PRIMARY KEY, account_id int REFERENCES accounts,
                                 target int REFERENCES accounts);
           INSERT INTO follows VALUES (1, 2, 1)""",
        """[map.accounts]
           owned_by = ["users.account_id"]
           personal = { name = "null" }
           [map.follows]
           link = ["account_id", "target"]
           when_shared = "erase"
           on_erasure = "delete\"""",
    )
    assert (erase(app).state, values(app, "name", "accounts"), app.count("follows")) == (
        "done",
        [None, "B"],
        0,
    )


@pytest.mark.parametrize("is_archived", [False, True])
@pytest.mark.parametrize("at_once", [False, True])
def test_a_row_goes_with_the_last_of_its_owners(app, upkeep, is_archived, at_once):
    set_up(app, CHATS, CHATS_MAP)
    if is_archived:
        declare(app, "tidy", table="chats", counts_from="at")
        app.run("tidy")
    if at_once:
        app.trigger("users", "IF current_setting('app.open', true) IS NULL THEN RAISE 'no'; END IF")
        assert [erase(app, each).state for each in (A, B)] == ["refused"] * 2
        app.sql("ALTER TABLE users DISABLE TRIGGER USER")
        assert upkeep("request", "retry").status == 0
    else:
        assert [line.rows for line in erase(app).receipt.shared] == [1]
        assert "BOTH" in archived_text() + str(app.sql("TABLE chats"))
        assert erase(app, B).receipt.shared == []
    assert "BOTH" not in archived_text() + str(app.sql("TABLE chats"))


@pytest.mark.parametrize("how", ["never had an address", "came back"])
def test_somebody_without_an_address_is_not_therefore_erased(app, how):
    set_up(app, CHATS, CHATS_MAP)
    if how == "came back":
        erase(app, B)
    app.sql("UPDATE users SET email = %s WHERE id = 2", B if how == "came back" else None)
    assert (erase(app).state, app.count("chats")) == ("done", 1)


@pytest.mark.slow
@pytest.mark.parametrize("is_archived", [False, True])
def test_each_person_in_a_row_gets_and_loses_their_own_columns(app, is_archived):
    set_up(
        app,
        """CREATE TABLE gifts (id int PRIMARY KEY, user_id int REFERENCES users, card text,
                               payer int REFERENCES users, iban text, data jsonb,
                               at date DEFAULT '2020-01-01');
           ALTER TABLE users ADD joined timestamptz DEFAULT now();
           INSERT INTO gifts VALUES (1, 1, 'CARD', 2, 'IBAN',
                                     '{"to": "c@example.com", "street": "LANE", "wrap": "red"}')""",
        """[map.gifts]
           personal = { card = "null" }
           people.payer = { link = "payer", personal = { iban = "null" } }
           [map.gifts.people.recipient]
           identifiers = { email = "data->to" }
           personal = { "data->street" = "null" }""",
    )
    declare(app, "tidy", table="gifts", counts_from="at")
    if is_archived:
        app.run("tidy")

    def words(text):
        return [word for word in ("CARD", "IBAN", "LANE", "c@example.com", "red") if word in text]

    people = [A, B, "c@example.com"]
    own = [["CARD", "red"], ["IBAN"], ["LANE", "c@example.com"]]
    assert [words(json.dumps(handed_over(app, each))) for each in people] == own
    left = []
    for each in reversed(people):
        assert erase(app, each).state == "done"
        left.append(words(str(app.sql("TABLE gifts")) + archived_text()))
    assert left == [["CARD", "IBAN", "red"], ["CARD", "red"], ["red"]]
    assert not is_archived or restore(app).reasons == set()


def test_a_row_with_further_people_cannot_be_deleted(app):
    with pytest.raises(UsageError, match="the other `people`"):
        app.configure(map={"t": {"on_erasure": "delete", "people": {"x": {"link": "x"}}}})


@pytest.mark.parametrize("asked", [A, "work@example.org"])
@pytest.mark.parametrize("has_own_identifiers", [True, False])
def test_a_second_address_finds_the_same_person(app, asked, has_own_identifiers):
    set_up(
        app,
        f"""CREATE TABLE emails (id int PRIMARY KEY, user_id int REFERENCES users, email text);
            INSERT INTO emails VALUES (1, 1, '{A}'), (2, 1, 'work@example.org'), (3, 2, '{B}')""",
        '[map.emails]\nidentifiers = { email = "email" }\nlink = "user_id"\non_erasure = "delete"',
    )
    assert "same_person = true" in erase(app, preview=True).receipt.refused[0].note
    app.configure(map={"emails": {"same_person": True}})
    if not has_own_identifiers:
        app.configure(map={"users": {"identifiers": None, "personal": {"email": "null"}}})
    assert ids(handed_over(app, asked)) == {"users": [1], "emails": [1, 2]}
    assert erase(app, asked).state == "done"
    assert (values(app, "email", "users"), values(app, "id", "emails")) == ([None, B], [3])


def test_a_member_who_shares_the_landline_is_somebody_else(app):
    set_up(
        app,
        """UPDATE users SET phone = '030 23125001' WHERE id = 1;
           CREATE TABLE members (id int PRIMARY KEY, user_id int REFERENCES users, email text,
               phone text);
           INSERT INTO members VALUES (1, 1, 'm@example.org', '030 23125001'), (2, 1, NULL,
               '+493023125001')""",
        '[map.members]\nidentifiers = { email = "email", phone = "phone" }\nlink = "user_id"',
    )
    assert ids(handed_over(app)) == {"users": [1], "members": [2]}
    assert (erase(app).state, values(app, "phone", "members")) == ("done", ["030 23125001", None])


def test_a_mention_loses_the_identifier_and_nothing_else(app):
    texts = [f"Ask <{A.upper()}>, or {B}; not o'{A}.", f"?to={A.replace('@', '%40')}&x=1"]
    set_up(app, "CREATE TABLE notes (id int PRIMARY KEY, body varchar(99), doc jsonb, tags text[])")
    for key, text in enumerate(texts):
        app.add("notes", id=key, body=text, doc=json.dumps({"t": f"a\n{A}", "n": 1}), tags=[A, "x"])
    app.configure(
        map={"notes": {"mentions": {n: {"replace": "[gone]"} for n in ("body", "doc", "tags")}}}
    )
    assert erase(app).state == "done"
    assert values(app, "body", "notes") == [f"Ask <[gone]>, or {B}; not o'{A}.", "?to=[gone]&x=1"]
    assert app.sql("SELECT DISTINCT doc, tags FROM notes") == [
        ({"t": "a\n[gone]", "n": 1}, ["[gone]", "x"])
    ]


def test_a_mention_that_cannot_be_cut_out_stays_whole_and_is_reported(app):
    text = f"{A} and a&#64;example.org"
    set_up(app, "CREATE TABLE notes (id int PRIMARY KEY, body text)")
    app.add("notes", id=1, body=text)
    app.configure(map={"notes": {"mentions": {"body": {"replace": ""}}}})
    assert (erase(app).receipt.unaccepted, values(app, "body", "notes")) == (["notes.body"], [text])


def test_a_row_under_somebody_else_is_not_taken_for_its_address_on_a_guess(app):
    set_up(
        app,
        f"""CREATE TABLE bookings (id int PRIMARY KEY, user_id int REFERENCES users, email text);
            INSERT INTO bookings VALUES (1, 1, '{B}')""",
        '[map.bookings]\nidentifiers = { email = "email" }\nlink = "user_id"',
    )
    assert "same_person = false" in erase(app, B).receipt.refused[0].note
    app.configure(map={"bookings": {"same_person": False}})
    assert (erase(app, B).state, values(app, "email", "bookings")) == ("done", [None])


@pytest.mark.parametrize("is_held", [False, True])
def test_references_and_mentions_in_somebody_elses_archived_row(app, upkeep, is_held):
    set_up(
        app,
        CHATS + f"; UPDATE chats SET a = 2, b = 1, body = 'ask {A} now'",
        """[map.chats]
           link = "a"
           refers_to = { column = "b", clear = true }
           mentions = { body = { replace = "[gone]" } }""",
    )
    declare(app, "tidy", table="chats", counts_from="at")
    app.run("tidy")
    if is_held:
        upkeep("hold", "add", "users", 2, "--reason", "a case")
        assert (erase(app).state, A in archived_text()) == ("held", True)
    else:
        assert (erase(app).state, restore(app).reasons) == ("done", set())
        assert app.sql("SELECT a, b, body FROM chats") == [(2, None, "ask [gone] now")]
