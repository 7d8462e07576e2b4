"""A hold follows its row, or stops what it might concern."""

import subprocess
import threading

import pytest

from orchestration.common.errors import UpkeepError
from orchestration.local.binaries import find_binaries
from tests.support.helpers import eventually

LOST = "every_hold_names_a_row"


def declare(app, **rule):
    usual = {"table": "notes", "counts_from": "at", "period": "1d", "action": "delete"}
    app.configure(rules={"tidy": usual | rule})


@pytest.fixture
def hold(app):
    """Of two notes that are due, the one with the text `held` is on hold."""
    app.sql(
        "CREATE TABLE notes (id int PRIMARY KEY, other int UNIQUE NOT NULL, text text, at date);"
        "INSERT INTO notes VALUES (1, 2, 'held', '2020-01-01'), (2, 1, 'free', '2020-01-01')"
    )
    declare(app)
    with app.open() as upkeep:
        return upkeep.holds.place("notes", "1", "case 1")


def dump_and_restore(app):
    programs = find_binaries()
    subprocess.run([programs / "pg_dump", "-Fc", "-f", "backup", app.url], check=True)
    subprocess.run([programs / "pg_restore", "--clean", "-d", app.url, "backup"], check=True)


@pytest.mark.parametrize(
    ("change", "rule", "table"),
    [
        ("SELECT", {"key": "other"}, "notes"),
        ("ALTER TABLE notes RENAME id TO old; ALTER TABLE notes RENAME other TO id", {}, "notes"),
        (
            "ALTER TABLE notes RENAME TO old; CREATE TABLE notes (LIKE old INCLUDING ALL);"
            "INSERT INTO notes TABLE old",
            {},
            "notes",
        ),
    ],
    ids=["another key", "swapped columns", "replaced by a copy"],
)
def test_it_follows_its_row(app, hold, change, rule, table):
    app.sql(change)
    declare(app, **rule)
    assert app.run("tidy").held == 1
    assert app.column(f"SELECT text FROM {table}") == ["held"]


@pytest.mark.slow
def test_it_outlasts_a_restore_a_rename_and_a_restore_with_runs_in_between(app, hold):
    for step in (dump_and_restore, "ALTER TABLE notes RENAME TO memos", dump_and_restore):
        if callable(step):
            step(app)
        else:
            app.sql(step)
            declare(app, table="memos")
        with app.open() as upkeep:
            assert upkeep.rules.run("tidy").held == 1
    assert app.column("SELECT text FROM memos") == ["held"]


@pytest.mark.slow
def test_a_hold_that_cannot_be_followed_stops_all_destruction_until_it_is_moved(app, hold, upkeep):
    app.sql("ALTER TABLE notes RENAME TO memos")
    dump_and_restore(app)
    declare(app, table="memos")
    lead = app.add_old_lead()
    for job in ("tidy", "pseudonymize_leads"):
        with pytest.raises(UpkeepError, match=f"hold {hold.id} names no row any more"):
            app.run(job)
    assert upkeep("erase", "x@example.org", "--yes", "--json").on_receipts("held") == [lead]
    assert app.check(LOST)[LOST].count == 1
    assert "lost: notes or its key is gone" in upkeep("hold", "list").out

    assert upkeep("hold", "move", "notes", "memos").status == 0
    assert app.check(LOST)[LOST].passed
    assert app.run("tidy").ids == ["2"]


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE notes SET id = 7 WHERE id = 1",
        "ALTER TABLE notes DROP id; "
        "ALTER TABLE notes ADD id int GENERATED ALWAYS AS (other) STORED PRIMARY KEY",
    ],
    ids=["new value", "new column"],
)
def test_a_row_whose_key_has_changed_needs_its_new_one(app, hold, upkeep, change):
    app.sql(change)
    with pytest.raises(UpkeepError, match="names no row any more"):
        app.run("tidy")
    assert "no row with the key 99" in upkeep("hold", "move", hold.id, "notes", 99).err
    upkeep("hold", "move", hold.id, "notes", app.value("SELECT id FROM notes WHERE text = 'held'"))
    app.run("tidy")
    assert app.column("SELECT text FROM notes") == ["held"]


def test_a_missing_row_stops_only_its_own_table(app, hold):
    app.sql("DELETE FROM notes WHERE id = 1")
    key = app.add_old_lead()
    assert app.run("pseudonymize_leads").ids == [key]


def test_a_hold_on_a_partitions_row_binds_the_rule_on_the_whole_table(app, hold):
    app.sql(
        "CREATE TABLE everything (LIKE notes) PARTITION BY RANGE (id);"
        "ALTER TABLE everything ATTACH PARTITION notes DEFAULT"
    )
    declare(app, table="everything")
    assert app.run("tidy").ids == ["2"]


@pytest.mark.parametrize("meanwhile", ["UPDATE notes SET other = 9", "DELETE FROM notes"])
def test_what_another_session_does_to_a_held_row_holds_no_other_row(app, hold, meanwhile):
    # The trigger's own write makes Upkeep compare the held rows before and after.
    app.sql("INSERT INTO notes VALUES (3, 3, 'counter', now()); CREATE SEQUENCE attempts")
    wait = (
        "IF nextval('attempts') = 2 THEN SET LOCAL lock_timeout = 0; "
        "PERFORM pg_advisory_xact_lock(1); END IF"
    )
    app.trigger(
        "notes",
        f"IF OLD.id = 2 THEN UPDATE notes SET at = now() WHERE id = 3; {wait}; END IF",
        "AFTER DELETE",
    )
    app.sql("SELECT pg_advisory_lock(1)")
    run = threading.Thread(target=app.run, args=["tidy"])
    run.start()
    eventually(
        lambda: app.count("pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted")
    )
    app.sql(f"{meanwhile} WHERE id = 1; SELECT pg_advisory_unlock(1)")
    run.join()
    assert app.audited("deleted") == ["2"]


@pytest.mark.parametrize("counting", ["on", "off"])
def test_a_trigger_that_updates_a_held_row_is_noticed(app, hold, counting):
    app.sql(f"ALTER DATABASE {app.name} SET track_counts = {counting}")
    app.trigger("notes", "UPDATE notes SET text = NULL WHERE id = 1", "AFTER DELETE")
    assert app.run("tidy").held == 2
    assert app.column("SELECT text FROM notes ORDER BY id") == ["held", "free"]
