"""An archived row's noted owner was found by that day's links, which may have been wrong."""

import pytest

from tests.support.archives import (
    access,
    back_up,
    declare,
    erase,
    restore_backup,
    words_in_archive,
)

BUYER, SELLER = "buyer@example.org", "seller@example.org"
BOTH = ["lines (archived)", "sales (archived)"]


@pytest.fixture
def market(app):
    """The sale is archived as the seller's."""
    app.sql(
        f"""CREATE TABLE people (id int PRIMARY KEY, gone int, email text,
                                 joined timestamptz DEFAULT now());
            CREATE TABLE sales (id int PRIMARY KEY, gone int, seller int REFERENCES people,
                                buyer int REFERENCES people, note text);
            CREATE TABLE lines (id int PRIMARY KEY, sale_id int REFERENCES sales, note text);
            ALTER TABLE people DROP gone; ALTER TABLE sales DROP gone;
            INSERT INTO people (id, email) VALUES (1, '{SELLER}'), (2, '{BUYER}');
            INSERT INTO sales VALUES (1, 1, 2, 'ONE'); INSERT INTO lines VALUES (1, 1, 'TWO')"""
    )
    app.configure(
        map={
            "people": {"identifiers": {"email": "email"}},
            "sales": {"link": "seller", "refers_to": "buyer", "on_erasure": "delete"},
            "lines": {"on_erasure": "delete"},
        }
    )
    lines = {"table": "lines", "link": "sale_id", "action": "delete"}
    declare(app, "tidy", table="sales", counts_from={"sql": "date '2020-01-01'"}, related=[lines])
    app.run("tidy")
    return app


def tables(found):
    rows, undecided = found
    return sorted(rows), sorted(undecided)


@pytest.mark.slow
def test_a_corrected_link_leads_to_the_right_person(market):
    market.configure(map={"sales": {"link": "buyer", "refers_to": "seller"}})
    assert tables(access(market, BUYER)) == (["lines", "sales"], [])
    assert (erase(market, BUYER).state, words_in_archive()) == ("done", [])


@pytest.mark.parametrize("link", ["buyer", [], ["buyer", "seller"]], ids=str)
@pytest.mark.slow
def test_the_noted_owner_gets_and_loses_nothing_on_a_link_that_was_corrected(market, link):
    market.configure(
        map={"sales": {"link": link, "refers_to": "seller" if link == "buyer" else []}}
    )
    assert tables(access(market, SELLER)) == ([], BOTH)
    assert sorted(erase(market, SELLER).receipt.unaccepted) == BOTH
    assert words_in_archive() == ["ONE", "TWO"]


@pytest.mark.parametrize("change", ["rename", "dump"])
def test_a_link_that_has_only_another_name_or_number_is_the_same(market, change):
    market.sql("DELETE FROM people WHERE id = 1")  # so that only the note leads to the rows
    if change == "rename":
        market.sql("ALTER TABLE sales RENAME seller TO vendor")
        market.configure(map={"sales": {"link": "vendor"}})
    else:
        back_up(market)
        restore_backup(market)
    assert tables(access(market, SELLER)) == (["lines", "sales"], [])
