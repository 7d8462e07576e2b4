"""The archives that release 0.2 wrote are taken into the record, with no step by the user."""

import json
import shutil
from pathlib import Path

import pytest

from orchestration.common.errors import ServiceError
from tests.support.archives import (
    access,
    archived_text,
    declare,
    erase,
    restore,
    retry,
    words_in_archive,
)
from tests.support.shop import ADDRESS

pytestmark = pytest.mark.slow

CHECK = "every_archived_file_is_there"
VISITS = "archive/tidy_visits"


def completed(app):
    """What an erasure would otherwise find to be left."""
    customer = {"personal": {"password_hash": "null"}}
    app.configure(map={"customer": customer, "address": {"when_shared": "keep"}})
    return app


def visits_file():
    [path] = Path(VISITS).rglob("*.jsonl")
    return path


def test_only_committed_batches_count_and_all_files_lose_erased_people(left_by_0_2, upkeep):
    app, visits = completed(left_by_0_2), visits_file()
    failed = visits.with_name(visits.name.replace("234437", "234436"))
    failed.write_text(visits.read_text().replace("page", "PAGE").replace('"PAGE"', '"page"'))
    shutil.copy(visits, f"{visits}.draft")
    # This batch had only a row that has been erased since, which took its file along.
    app.sql(
        """INSERT INTO upkeep.audit_records (id, job, action, table_name, keys, settings, details)
           OVERRIDING SYSTEM VALUE
           VALUES (0, 'tidy_visits', 'deleted', 'visits', '{3}', '{"archive": {}}', '{}')"""
    )
    assert upkeep("migrate").status == 0
    assert (app.count("upkeep.archive_files"), [*Path().rglob("*.draft")]) == (3, [])

    app.sql("UPDATE customer SET email = 'moved@example.org' WHERE id = 1")
    app.sql("DELETE FROM invoices; ALTER TABLE customer RENAME TO client")
    links = {name: {"link": "customer_id"} for name in ("orders", "visits", "invoices")}
    app.configure(map={"customer": {"table": "client"}, **links})
    rows, undecided = access(app, "moved@example.org")
    assert ([row["page"] for row in rows["visits"]], undecided) == (["ONE page"], [])
    assert (erase(app, "moved@example.org").state, words_in_archive(VISITS)) == ("done", ["TWO"])
    assert "TWO PAGE" in failed.read_text()
    assert restore(app, "tidy_visits").restored == {"visits": 1}
    assert restore(app, "tidy_orders").restored == {"orders": 3, "items": 1}
    assert app.count("orders WHERE note LIKE '%ONE%'") == 0


def test_a_folder_that_is_away_during_the_upgrade_is_missed(left_by_0_2, upkeep):
    app = completed(left_by_0_2)
    Path("archive").rename("volume")
    assert upkeep("migrate").status == 0
    assert app.check(CHECK)[CHECK].count == 2
    app.sql("INSERT INTO visits (id, customer_id, at) VALUES (9, 2, '2020-01-01')")
    for refused in (
        access,
        lambda _: restore(app, "tidy_visits"),
        lambda _: app.run("tidy_visits"),
    ):
        with pytest.raises(ServiceError, match="archived before the upgrade cannot be found"):
            refused(app)
    assert (erase(app).state, Path("archive").exists()) == ("copies_remain", False)

    Path("volume").rename("archive")
    shutil.rmtree("archive/tidy_orders")
    assert upkeep("archive", "forget", "tidy_orders", "--reason", "expired", "--yes").status == 0
    retry(app)
    assert (
        app.count("upkeep.requests WHERE type = 'erasure' AND state = 'done'"),
        words_in_archive(),
    ) == (2, ["TWO"])
    assert app.check(CHECK)[CHECK].passed


@pytest.mark.parametrize("place", ["volume", "archive"])
def test_batches_that_were_forgotten_unseen_lose_erased_people_once_located(
    left_by_0_2, upkeep, place
):
    app = completed(left_by_0_2)
    Path("archive").rename("volume")
    upkeep("migrate")
    for rule in ("tidy_orders", "tidy_visits"):
        upkeep("archive", "forget", rule, "--reason", "lost", "--yes")
    assert erase(app).state == "done"
    Path("volume").rename(place)
    upkeep("migrate")
    assert upkeep("archive", "locate", place).status == 0
    assert words_in_archive(f"{place}/tidy_visits") == ["TWO"]


def test_an_address_that_an_erasure_left_in_keys_and_placeholders_goes_too(app):
    app.sql(
        """CREATE TABLE members (email text PRIMARY KEY, nick text);
           CREATE TABLE cards (id int PRIMARY KEY, member text REFERENCES members)"""
    )
    members = {"identifiers": {"email": "email"}, "on_erasure": "delete"}
    app.configure(map={"members": members, "cards": {"personal": {"member": "null"}}})
    declare(app, "tidy", table="members", key="email", counts_from={"sql": "now()"})
    rows = {
        "members": {"upkeep_key": ADDRESS, "email": f"erased#{ADDRESS}", "nick": None},
        "cards": {"upkeep_key": "1", "id": "1", "member": None},
    }
    Path("archive/tidy/2020-01-01").mkdir(parents=True)
    for table, row in rows.items():
        path = Path(f"archive/tidy/2020-01-01/000000.000000-0a0a0a0a-0-public+{table}.jsonl")
        path.write_text(json.dumps(row | {"upkeep_people": f'["row:members {ADDRESS}"]'}))
    assert erase(app).state == "done"
    assert ('"id": "1"' in archived_text(), ADDRESS in archived_text()) == (True, False)


def test_a_row_that_is_newer_than_a_file_gets_nothing_from_it_by_its_key(stored_by_0_2):
    app = stored_by_0_2
    app.sql("UPDATE customer SET email = 'new@example.org', created = '2999-01-01' WHERE id = 2")
    rows, undecided = access(app, "new@example.org")
    assert (rows, len(undecided)) == ({}, 3)
    assert restore(app, "tidy_visits").refused == {"visits": 1}
    assert erase(app, "new@example.org").state == "copies_remain"
    assert words_in_archive(VISITS) == ["ONE", "TWO"]
