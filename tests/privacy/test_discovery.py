import re
import tomllib
from pathlib import Path

import pytest

from tests.support.application import everything_in
from tests.support.shop import TABLES

LABELLED = sorted(Path(__file__).with_name("labelled").glob("*.sql"))


@pytest.fixture
def empty(app):
    app.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return app


def labelled_personal(schema):
    return {
        f"{table}.{column.strip(chr(34))}"
        for table, body in re.findall(r"CREATE TABLE (\w+) \((.*?)\n\);", schema, re.DOTALL)
        for column in re.findall(r"^ +(\S+) .*-- personal$", body, re.MULTILINE)
    }


def test_precision_and_recall_are_those_in_the_manual(empty):
    schemas = "".join(path.read_text() for path in LABELLED)
    empty.sql(schemas)
    with empty.open() as upkeep:
        tables = upkeep.privacy.discover().tables
    guessed = {f"{t.table}.{each.field.partition('->')[0]}" for t in tables for each in t.proposals}
    personal = labelled_personal(schemas)
    right = len(guessed & personal)
    columns = empty.count("information_schema.columns WHERE table_schema = 'public'")
    figures = (
        f"| {columns} | {len(personal)} | {right / len(guessed):.0%} "
        f"| {right / len(personal):.0%} |"
    )
    manual = (Path(__file__).parents[2] / "docs/data-map.md").read_text()
    assert figures in manual, {"wrong": guessed - personal, "missed": personal - guessed}


@pytest.mark.parametrize(
    ("schema", "address"),
    [(LABELLED[0], "patient3@example.org"), (LABELLED[1], "user3@example.org")],
    ids=["praxis", "saas"],
)
def test_the_draft_works_as_it_is_and_shows_no_value(empty, upkeep, schema, address):
    empty.sql(schema.read_text())
    before = everything_in(empty.url)
    printed = upkeep("discover")
    assert upkeep("discover", "--write").status == 0
    assert everything_in(empty.url) == before
    assert not re.search(
        r"example\.(org|com)|23125|DE89|4111", printed.out + Path("upkeep.toml").read_text()
    )
    assert "Nothing that is unclassed" in upkeep("discover").out
    [request] = upkeep("erase", address, "--yes", "--json").json["requests"]
    assert request["state"] == "done"
    assert len(request["receipt"]["erased"]) >= 4
    assert address not in everything_in(empty.url)


@pytest.mark.parametrize(
    "personal",
    [
        'personal = { name = { constant = "x" } }',
        'personal.name = { constant = "x" }',
        '[map.people.personal]\nname = { constant = "x" }',
    ],
)
def test_it_keeps_edits_and_comments(empty, upkeep, personal):
    empty.sql(TABLES)
    written = (
        '# Ours.\n[map.people]  # checked\ntable = "customer"\nidentifiers.email = "email"\n'
        f'not_personal = ["phone"]\n{personal}\n\n[retention]\ngrace = "3d"\n'
    )
    Path("upkeep.toml").write_text(written, encoding="utf-8-sig", newline="\r\n")
    assert upkeep("discover", "--write").status == 0
    text = Path("upkeep.toml").read_text()
    drafted = tomllib.loads(text)
    assert text.startswith("# Ours.\n[map.people]  # checked\n")
    assert drafted["retention"] == {"grace": "3d"}
    assert drafted["map"]["people"]["personal"] == {
        "name": {"constant": "x"},
        "password_hash": "null",
    }
    assert drafted["map"]["address"]["owned_by"] == [
        "people.address_id",
        "orders.shipping_address_id",
    ]
    assert "postal address: its name says so" in text


def test_an_address_with_a_phone_is_its_owners_and_what_all_share_is_nobodys(empty, upkeep):
    empty.sql(
        """
        CREATE TABLE address_country (code text PRIMARY KEY, name text);
        CREATE TABLE depot (id int PRIMARY KEY, street text);
        CREATE TABLE auth_user (id int PRIMARY KEY, email text);
        CREATE TABLE address_useraddress (
            id int PRIMARY KEY, user_id int REFERENCES auth_user, line1 text, phone text,
            country_id text REFERENCES address_country);
        CREATE TABLE order_shippingaddress (id int PRIMARY KEY, line1 text, phone text);
        CREATE TABLE order_order (
            id int PRIMARY KEY, user_id int REFERENCES auth_user, line_reference text,
            address_id int REFERENCES order_shippingaddress, depot_id int REFERENCES depot);
        INSERT INTO address_country VALUES ('FR', 'France');
        INSERT INTO depot VALUES (1, 'Depot Road');
        INSERT INTO auth_user VALUES (1, 'marker@example.org');
        INSERT INTO address_useraddress VALUES (1, 1, 'MARKER Road', '+49 30 23125001', 'FR');
        INSERT INTO order_shippingaddress VALUES (1, 'MARKER Lane', '+49 30 23125002');
        INSERT INTO order_order VALUES (1, 1, 'sku-1', 1, 1)"""
    )
    upkeep("discover", "--write")

    assert upkeep("erase", "marker@example.org", "--yes").status == 0

    left = everything_in(empty.url)
    assert not re.search("(?i)marker|23125", left)
    assert all(shared in left for shared in ("France", "Depot Road", "sku-1"))


def test_a_guess_for_a_table_that_a_rule_scrubs_is_only_a_comment(app, upkeep):
    app.sql("ALTER TABLE leads ADD birthday date")
    for _ in range(2):
        upkeep("discover", "--write")
    text = Path("upkeep.toml").read_text()
    assert tomllib.loads(text)["map"]["leads"] == {}
    assert text.count('TODO: "birthday" looks personal') == 1
