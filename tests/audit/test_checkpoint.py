"""The hourly check goes on from where it left off, and once a day starts over."""

import pytest

from orchestration.audit import Actor, record
from orchestration.audit.chain import seal
from orchestration.audit.verification import verify_recent

HOLDS = "audit_chain_holds"


def append(app, action):
    with app.database() as database:
        with database.transaction() as tx:
            record(tx, Actor("job"), action)
        return seal(database)


def tamper(app, statement):
    app.sql(f"BEGIN; SET LOCAL session_replication_role = replica; {statement}; COMMIT")


def problems(app):
    return app.check(HOLDS)[HOLDS].ids


@pytest.fixture(autouse=True)
def checked_once(app):
    append(app, "old")
    append(app, "last checked")
    assert problems(app) == []
    append(app, "new")


def test_a_new_record_is_checked_within_the_hour_and_stays_red(app):
    tamper(app, "UPDATE upkeep.audit_records SET job = 'other' WHERE action = 'new'")
    assert problems(app) == problems(app) == ["record 4 was changed or moved"]


def test_an_old_record_is_checked_within_a_day_and_by_a_report_of_its_period(app):
    tamper(app, "UPDATE upkeep.audit_records SET job = 'other' WHERE action = 'old'")
    assert problems(app) == []
    with app.database() as database:
        today = app.settings.day_bounds(app.settings.today(), app.settings.today())
        assert verify_recent(database, lambda _: [], today).problems
    app.sql("UPDATE upkeep.audit_checkpoint SET whole_at = now() - interval '25 hours'")
    assert problems(app) == ["record 1 was changed or moved"]


def test_a_tail_that_was_cut_off_cleanly_is_missed_by_a_noted_head(app):
    noted = append(app, "cut off")
    tamper(
        app,
        "DELETE FROM upkeep.audit_records WHERE id = 5; "
        "DELETE FROM upkeep.audit_seals WHERE number = 5;"
        "UPDATE upkeep.audit_chain SET head_number = number, head_hash = hash"
        " FROM upkeep.audit_seals WHERE number = 4",
    )
    with app.database() as database:
        assert verify_recent(database, lambda _: [noted]).lost_anchors == [noted]
