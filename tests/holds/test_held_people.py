"""A hold on a person, and what releasing a hold sets off."""

from pathlib import Path

import pytest

from tests.support.application import everything_in
from tests.support.archives import back_up, restore_backup
from tests.support.requests import A, B, erase, set_up, values

GUESTS = "CREATE TABLE guests (id int PRIMARY KEY, email text, at date DEFAULT '2020-01-01')"
MAP = """[map.guests]
identifiers = { email = "email" }
[rules.tidy]
table = "guests"
counts_from = "at"
period = "1y"
action = "delete"
"""


@pytest.mark.slow
def test_one_hold_covers_later_rows_outlasts_a_restore_and_is_released_once(app, upkeep):
    set_up(app, f"{GUESTS}; INSERT INTO guests VALUES (1, '{A}')", MAP)
    back_up(app)
    [hold] = upkeep("hold", "add", "--person", A, "--reason", "case", "--json").json
    restore_backup(app)
    upkeep("obligations", "apply")
    app.sql("UPDATE guests SET email = 'changed@example.org'")
    app.sql("INSERT INTO guests VALUES (2, %s), (3, %s)", A.upper(), B)
    with app.open() as core:
        assert core.rules.run("tidy").ids == ["3"]
    app.add("guests", id=4, email=A)
    assert erase(app).receipt.erased == []
    [listed] = upkeep("hold", "list", "--json").json
    assert sorted(listed["rows"]) == ["guests 1", "guests 2", "guests 4", "users 1"]
    assert app.check()["obligations_are_exported"].passed

    upkeep("hold", "release", hold["id"])
    assert (app.count("upkeep.active_holds"), A in everything_in(app.url).lower()) == (0, False)


def test_a_reason_that_names_the_person_goes_when_the_hold_has_ended(app, upkeep):
    set_up(app)
    hold = upkeep("hold", "add", "users", 1, "--reason", f"dispute with {A}", "--json").json
    assert erase(app).state == "held"
    assert upkeep("hold", "release", hold["id"], "--json").json["requests"][0]["state"] == "done"
    assert A not in everything_in(app.url) + Path(".upkeep/obligations.json").read_text()


@pytest.mark.slow
def test_a_release_does_what_its_preview_says_and_no_more(app):
    set_up(app, "INSERT INTO users VALUES (3, 'c@example.org')")
    with app.open() as core:
        first, second, _ = (str(core.holds.place("users", key, "case").id) for key in "122")
        app.trigger("users", "RAISE 'no'")
        assert erase(app, "c@example.org").state == "refused"
        app.sql("ALTER TABLE users DISABLE TRIGGER USER")
        waiting = [erase(app, each).reference for each in (A, B)]
        assert core.holds.preview_release(second)[1] == []
        [request] = core.holds.preview_release(first)[1]
        assert (request.reference, request.receipt.erased[0].keys) == (waiting[0], ["1"])
        assert (app.count("upkeep.active_holds"), values(app, "email", "users")[0]) == (3, A)
        core.holds.release(first)
    assert values(app, "email", "users") == [None, B, "c@example.org"]


def test_a_preview_names_the_lost_hold_that_makes_it_wait(app, upkeep):
    set_up(app)
    hold = upkeep("hold", "add", "users", 2, "--reason", "case", "--json").json["id"]
    app.sql("DELETE FROM users WHERE id = 2")
    assert f"waits for hold {hold}, which has lost its row" in upkeep("erase", A).words
