"""The spellings in which an identifier is found, and those that are somebody else's."""

import json
import unicodedata

import pytest

from orchestration.common.errors import UsageError
from orchestration.data_map.identities import identities_of
from orchestration.privacy.in_text import identities_in
from tests.support.requests import A, B, erase, handed_over, set_up, values

JOSE = "josé@müller.example"
DECOMPOSED, PUNYCODE = unicodedata.normalize("NFD", JOSE), "josé@xn--mller-kva.example"


def found(app, identifier, kind="email"):
    with app.open() as core:
        return sorted(int(match.key) for match in core.privacy.look_up(identifier, kind=kind))


@pytest.mark.slow
def test_each_spelling_of_an_address_finds_each_other_and_their_pseudonyms(app):
    spellings = [JOSE, DECOMPOSED, PUNYCODE, f"\u200b\u00a0{JOSE.upper()}\ufeff"]
    set_up(app, "ALTER TABLE users ADD at date; CREATE TABLE notes (id int PRIMARY KEY, body text)")
    for key, address in enumerate(spellings):
        app.add("users", id=10 + key, email=address)
        app.add("users", id=20 + key, email=address, at="2020-01-01")
        app.add("notes", id=key, body=f"Write to {address}.")
    rule = {"table": "users", "counts_from": "at", "period": "1y", "action": "scrub"}
    app.configure(rules={"tidy": rule | {"personal": {"email": "pseudonym"}}}, map={"notes": {}})
    app.run("tidy")
    assert {(*found(app, each),) for each in spellings} == {(10, 11, 12, 13, 20, 21, 22, 23)}
    assert found(app, "jose@muller.example") == []
    assert [line.rows for line in erase(app, JOSE).receipt.not_reached] == [4]


@pytest.mark.parametrize(
    ("kind", "stored", "field"),
    [
        ("text[]", ["x y@example.org", A], "more"),
        ("jsonb", json.dumps([B, A]), "more"),
        ("json", json.dumps({"to": [{"at": B}, {"at": [A]}]}), "more->to->at"),
    ],
)
def test_an_identifier_in_a_list(app, kind, stored, field):
    app.sql(f"CREATE TABLE lists (id int PRIMARY KEY, more {kind} NOT NULL)")
    app.add("lists", id=1, more=stored)
    app.configure(map={"lists": {"identifiers": {"email": field}}})
    assert (erase(app).state, "@" in app.value("SELECT more::text FROM lists")) == ("done", False)


def test_a_path_through_a_list_is_changed_in_each_item(app):
    doc = {"to": [{"name": "X", "at": "x@y", "pin": 1}, {"at": "z@y", "n": 1.5}, 3], "none": []}
    set_up(
        app,
        "ALTER TABLE users ADD doc jsonb, ADD at date DEFAULT '2020-01-01'",
        'secret = "doc->to->pin"',
    )
    app.sql("UPDATE users SET doc = %s WHERE id = 1", json.dumps(doc))
    assert handed_over(app)["users"][0]["doc"]["to"][0] == {"name": "X", "at": "x@y", "pin": None}
    personal = {"doc->to->name": "null", "doc->to->at": "pseudonym", "doc->none->x": "null"}
    rule = {"table": "users", "counts_from": "at", "period": "1y", "action": "scrub"}
    app.configure(rules={"tidy": rule | {"personal": personal}})
    assert [app.run("tidy").ids for _ in range(2)] == [["1"], []]
    first, second, third = values(app, "doc", "users")[0]["to"]
    assert (first["name"], second["n"], third) == (None, 1.5, 3)
    assert first["at"][:5] == second["at"][:5] == "hmac-"
    assert first["at"] != second["at"]


def test_a_path_that_cannot_be_changed_is_not_reported_as_scrubbed(app):
    set_up(app, "ALTER TABLE users ADD doc jsonb", 'personal = { "doc->name" = "null" }')
    app.sql("""UPDATE users SET doc = '[[{"name": "X"}]]'""")
    assert erase(app).state == "refused"


@pytest.mark.parametrize(
    ("region", "stored", "asked", "is_found"),
    [
        ("DE", "447400123456", "+44 7400 123456", True),
        ("DE", "4915123456703", "0151 23456703", True),
        ("US", "14155550123", "(415) 555-0123", True),
        ("US", "6562345678", "+65 6234 5678", False),
        ("DE", "030 23125001 ext. 12", "+49 30 23125001 x12", True),
        ("DE", "030 23125001 ext. 12", "+49 30 23125001 x13", False),
        ("DE", "030 23125001 ext. 12", "+49 30 23125001", False),
    ],
)
def test_phone_numbers(app, region, stored, asked, is_found):
    set_up(app, f"UPDATE users SET phone = '{stored}' WHERE id = 1")
    app.configure(privacy={"phone_region": region})
    assert found(app, asked, "phone") == [1] * is_found


def test_a_region_must_be_a_country(app):
    with pytest.raises(UsageError, match='such as "DE", "GB"'):
        app.configure(privacy={"phone_region": "UK"})


@pytest.mark.parametrize(
    ("text", "is_there"),
    [
        ("o'hara@example.org", False),
        ("'o''hara@example.org'", False),
        ("o\u2019hara@example.org", False),
        ("o&#39;hara@example.org", False),
        ("to 'hara@example.org' now", True),
        ("[u'hara@example.org']", True),
        ("?to=hara@example.org&x", True),
    ],
)
def test_an_address_within_a_longer_one_is_not_that_address(text, is_there):
    wanted = identities_of("hara@example.org", "email", "DE")
    assert (wanted <= identities_in(text, {"email"}, "DE")) == is_there


@pytest.mark.parametrize(
    ("text", "is_there"),
    [
        ("2026-12-01 +493023125001 200 OK", True),
        ("Tel 030 23125001 12 Uhr", True),
        ("Hauptstr. 5 (030) 2312 5001", True),
        ("030 23125001 030 99999999", True),
        ("to=493023125001&x", True),
        ("+49 (0)30 / 23 12 50 01.", True),
        ("030 23125001-12", False),
        ("030 23125001 ext. 12", False),
        ("US office (302) 312-5001", False),
        ("invoice 3023125001", False),
    ],
)
def test_a_number_is_found_among_other_digits_and_only_if_written_out(text, is_there):
    assert ("phone:+493023125001" in identities_in(text, {"phone"}, "DE")) == is_there


@pytest.mark.parametrize("text", [f"メールは{A}です", f"write {A}.Thanks"])
def test_an_address_with_no_space_beside_it(text):
    assert identities_of(A, "email", "DE") <= identities_in(text, {"email"}, "DE")


@pytest.mark.parametrize(
    ("kind", "stored", "asked"),
    [
        ("email", "Some One <c@example.org>", "c@example.org"),
        ("phone", "030 23125013 (home)", "+493023125013"),
        ("phone", "".join(chr(0xFF10 + int(n)) for n in "03023125013"), "+493023125013"),
    ],
)
def test_an_identifier_as_people_type_it(app, kind, stored, asked):
    set_up(app, f"UPDATE users SET {kind} = '{stored}' WHERE id = 1")
    assert found(app, asked, kind) == [1]


def test_a_number_in_a_long_text(app):
    set_up(app, "CREATE TABLE notes (id int PRIMARY KEY, body text)", "[map.notes]")
    app.add("notes", id=1, body="İ" * 900 + " 030 23125001 " + "x" * 900)
    assert erase(app, "+493023125001", kind="phone").receipt.unaccepted == ["notes.body"]
