"""Live rows that belong to a person by way of a row that has been archived."""

import io
import json
import zipfile
from pathlib import Path

import pytest

from orchestration.common.errors import ServiceError
from tests.support.archives import (
    back_up,
    declare,
    erase,
    restore,
    restore_backup,
    retry,
    words_in_archive,
)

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
@pytest.mark.slow
def test_they_are_handed_over_and_erased(sold, client_is_archived):
    if client_is_archived:
        declare(sold, "forget", table="client", counts_from=OLD)
        sold.run("forget")
    found = handed_over(sold, ONE)
    assert (found["place"], found["note"]) == (["1"], ["1"])
    assert (erase(sold, ONE).state, left(sold)) == ("done", [None, "TWO", None, "TWO"])


@pytest.mark.parametrize("other_sale", ["live", "archived"])
@pytest.mark.slow
def test_an_address_that_somebody_else_has_used_too_is_shared(sold, other_sale):
    sold.sql("INSERT INTO sale VALUES (3, 2, 1)")
    if other_sale == "archived":
        sold.run("tidy")
    assert "place" not in handed_over(sold, ONE)
    assert [line.table for line in erase(sold, ONE).receipt.shared] == ["place"]
    assert left(sold) == ["ONE", "TWO", None, "TWO"]


def test_the_address_of_a_live_sale_is_shared_with_an_archived_one(sold):
    sold.sql("INSERT INTO sale VALUES (3, 1, 2)")
    assert handed_over(sold, ONE)["place"] == ["1"]
    assert [line.keys for line in erase(sold, ONE).receipt.shared] == [["2"]]
    assert left(sold) == [None, "TWO", None, "TWO"]


@pytest.mark.slow
@pytest.mark.parametrize("new_sale", ["live", "archived", "deleted"])
def test_under_a_reused_key_a_rows_age_says_whose_it_is(sold, new_sale):
    sold.sql("ALTER TABLE note ADD made timestamptz; UPDATE note SET made = '2020-01-01'")
    sold.sql("INSERT INTO sale VALUES (1, 2, 2); INSERT INTO note VALUES (3, 1, 'NEW', now())")
    if new_sale != "live":
        sold.run("tidy") if new_sale == "archived" else sold.sql("DELETE FROM sale")
    if new_sale != "deleted":
        assert ("note" in handed_over(sold, ONE), handed_over(sold, TWO)["note"]) == (False, ["2"])

    sold.configure(map={"note": {"created": "made", "when_shared": "keep"}})
    assert handed_over(sold, ONE)["note"] == ["1"]
    assert handed_over(sold, TWO)["note"] == (["2"] if new_sale == "deleted" else ["2", "3"])
    assert (erase(sold, ONE).state, left(sold)) == ("done", [None, "TWO", None, "TWO", "NEW"])


@pytest.mark.parametrize("placeholder", ["1970-01-01", "-infinity"])
def test_a_placeholder_does_not_make_a_row_the_earlier_owners(sold, placeholder):
    sold.sql("ALTER TABLE note ADD made timestamptz; INSERT INTO sale VALUES (1, 2, 2)")
    sold.add("note", id=3, sale_no=1, text="NEW", made=placeholder)
    sold.configure(map={"note": {"created": "made"}})
    assert [line.keys for line in erase(sold, ONE).receipt.shared] == [["1", "3"]]
    assert left(sold)[-1] == "NEW"


@pytest.mark.parametrize("table", ["place", "note"])
def test_a_rule_spares_them_while_the_person_is_on_hold(sold, upkeep, table):
    upkeep("hold", "add", "--person", TWO, "--reason", "a dispute")
    rule = {"table": table, "counts_from": OLD, "period": "1y", "action": "scrub"}
    sold.configure(rules={"scrub": rule})
    Path("archive").rename("away")
    with pytest.raises(ServiceError, match="lacks the file"):
        sold.run("scrub")
    Path("away").rename("archive")
    report = sold.run("scrub")
    assert (report.ids, report.held, left(sold).count("TWO")) == (["1"], 1, 2)
    assert sold.check("scrub_is_not_overdue")["scrub_is_not_overdue"].passed


@pytest.mark.slow
def test_they_are_erased_again_after_a_backup_was_restored(sold, upkeep):
    back_up(sold)
    erase(sold, ONE)
    restore_backup(sold)
    assert left(sold) == ["ONE", "TWO", "ONE", "TWO"]
    assert upkeep("obligations", "apply").status == 0
    assert left(sold) == [None, "TWO", None, "TWO"]


@pytest.mark.slow
def test_files_that_turn_up_again_reopen_the_erasures_that_missed_them(sold, upkeep):
    erase(sold, TWO)
    Path("archive").rename("found")
    upkeep("archive", "forget", "tidy", "--reason", "lost", "--yes")
    assert (erase(sold, ONE).state, left(sold)) == ("done", ["ONE", None, "ONE", None])
    assert upkeep("archive", "locate", "found").status == 0
    assert (
        left(sold),
        sold.column("SELECT state FROM upkeep.requests WHERE type = 'erasure'"),
    ) == (
        [None] * 4,
        ["done"] * 2,
    )
    [reopened] = sold.column(
        "SELECT details FROM upkeep.audit_records WHERE action = 'erasure_reopened'"
    )
    assert len(reopened["erasures"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize("table", ["client", "note"])
def test_they_wait_for_a_hold(sold, upkeep, table):
    upkeep("hold", "add", table, "1", "--reason", "a dispute")
    assert (erase(sold, ONE).state, left(sold)) == ("held", ["ONE", "TWO", "ONE", "TWO"])
    assert (retry(sold).state, sold.row("client", 1).email) == ("held", ONE)
    upkeep("hold", "release", str(sold.value("SELECT id FROM upkeep.holds")))
    assert left(sold) == [None, "TWO", None, "TWO"]
    assert sold.column("SELECT state FROM upkeep.requests WHERE type = 'erasure'") == ["done"]


@pytest.mark.slow
def test_a_refusal_keeps_the_request_open_though_the_person_has_no_live_row(sold):
    declare(sold, "forget", table="client", counts_from=OLD)
    sold.run("forget")
    sold.trigger("note", "RAISE 'never'")
    assert erase(sold, ONE).state == "refused"
    assert restore(sold, "forget").restored == {"client": 1}


@pytest.mark.slow
def test_a_row_that_was_archived_after_its_owner_is_not_overlooked(sold):
    declare(sold, "notes", table="note", counts_from=OLD)
    sold.run("notes")
    [line] = erase(sold, ONE).receipt.undecided
    assert (line.table, line.keys, words_in_archive()) == ("note (archived)", ["1"], ["ONE", "TWO"])
