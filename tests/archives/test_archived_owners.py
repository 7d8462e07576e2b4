"""Live rows that belong to a person by way of a row that has been archived."""

import io
import json
import zipfile

import pytest

from tests.support.archives import declare, erase, restore, retry, words_in_archive

ONE, TWO = "one@example.org", "two@example.org"
OLD = {"sql": "date '2020-01-01'"}


@pytest.fixture(params=["scrub", "delete"])
def sold(app, request):
    """Each client has a sale, which has an address and a note. Both sales are archived."""
    app.sql(
        f"""CREATE TABLE client (id int PRIMARY KEY, email text, made timestamptz DEFAULT now());
            CREATE TABLE place (id int PRIMARY KEY, street text);
            CREATE TABLE sale (id int PRIMARY KEY, client_id int REFERENCES client,
                               place_id int REFERENCES place);
            CREATE TABLE note (id int PRIMARY KEY, sale_no int, text text);
            INSERT INTO client VALUES (1, '{ONE}'), (2, '{TWO}');
            INSERT INTO place VALUES (1, 'ONE'), (2, 'TWO');
            INSERT INTO sale VALUES (1, 1, 1), (2, 2, 2);
            INSERT INTO note VALUES (1, 1, 'ONE'), (2, 2, 'TWO')"""
    )
    note = {"link": {"column": "sale_no", "to": "sale"}, "personal": {"text": "null"}}
    app.configure(
        map={
            "client": {"identifiers": {"email": "email"}},
            "sale": {"on_erasure": request.param},
            "place": {"owned_by": ["sale.place_id"], "personal": {"street": "null"}},
            "note": note,
        }
    )
    declare(app, "tidy", table="sale", counts_from=OLD)
    app.run("tidy")
    return app


def left(app):
    """The streets, and then the notes."""
    streets = app.column("SELECT street FROM place ORDER BY id")
    return streets + app.column("SELECT text FROM note ORDER BY id")


def handed_over(app, address):
    with app.open() as core:
        content = zipfile.ZipFile(io.BytesIO(core.privacy.access(address)[1])).read("data.json")
    return {table: [str(row["id"]) for row in rows] for table, rows in json.loads(content).items()}


@pytest.mark.parametrize("client_is_archived", [False, True])
def test_they_are_handed_over_and_erased(sold, client_is_archived):
    if client_is_archived:
        declare(sold, "forget", table="client", counts_from=OLD)
        sold.run("forget")
    found = handed_over(sold, ONE)
    assert (found["place"], found["note"]) == (["1"], ["1"])
    assert (erase(sold, ONE).state, left(sold)) == ("done", [None, "TWO", None, "TWO"])


@pytest.mark.parametrize("other_sale", ["live", "archived"])
def test_an_address_that_somebody_else_has_used_too_is_shared(sold, other_sale):
    sold.sql("INSERT INTO sale VALUES (3, 2, 1)")
    if other_sale == "archived":
        sold.run("tidy")
    assert "place" not in handed_over(sold, ONE)
    assert [line.table for line in erase(sold, ONE).receipt.shared] == ["place"]
    assert left(sold) == ["ONE", "TWO", None, "TWO"]


def test_a_row_belongs_to_the_live_owner_that_has_the_key_today(sold):
    sold.sql("INSERT INTO sale VALUES (1, 2, 2); UPDATE note SET text = 'NEW' WHERE id = 1")
    assert "note" not in handed_over(sold, ONE)
    assert (erase(sold, ONE).state, left(sold)) == ("done", [None, "TWO", "NEW", "TWO"])


@pytest.mark.parametrize("table", ["client", "note"])
def test_they_wait_for_a_hold(sold, upkeep, table):
    upkeep("hold", "add", table, "1", "--reason", "a dispute")
    assert (erase(sold, ONE).state, left(sold)) == ("held", ["ONE", "TWO", "ONE", "TWO"])
    assert retry(sold).state == "held"
    upkeep("hold", "release", str(sold.value("SELECT id FROM upkeep.holds")))
    assert left(sold) == [None, "TWO", None, "TWO"]
    assert sold.column("SELECT state FROM upkeep.erasures") == ["done"]


def test_a_refusal_keeps_the_request_open_though_the_person_has_no_live_row(sold):
    declare(sold, "forget", table="client", counts_from=OLD)
    sold.run("forget")
    sold.trigger("note", "RAISE 'never'")
    assert erase(sold, ONE).state == "refused"
    assert restore(sold, "forget").restored == {"client": 1}


def test_a_row_that_was_archived_after_its_owner_is_not_overlooked(sold):
    declare(sold, "notes", table="note", counts_from=OLD)
    sold.run("notes")
    [line] = erase(sold, ONE).receipt.undecided
    assert (line.table, line.keys, words_in_archive()) == ("note (archived)", ["1"], ["ONE", "TWO"])
