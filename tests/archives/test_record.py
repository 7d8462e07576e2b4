"""The record of files is trusted over a listing, and nothing that happens later hides a row."""

import json
import shutil
import stat
from pathlib import Path

import psycopg
import pytest

from orchestration.common.errors import ServiceError
from orchestration.data_map.archives.folders import ArchiveFolder
from tests.support.application import everything_in
from tests.support.archives import (
    ITEMS,
    access,
    archived_text,
    back_up,
    declare,
    erase,
    restore,
    restore_backup,
    retry,
    words_in_archive,
)
from tests.support.shop import ADDRESS

CHECK = "every_archived_file_is_there"


def file_of(table):
    [path] = Path("archive/tidy", f"public.{table}").rglob("*.jsonl")
    return path


def doctor_says(app):
    with app.open() as core:
        return [note.text for note in core.health.doctor() if "archive" in note.text.lower()]


@pytest.mark.slow
def test_a_folder_that_is_away_is_not_taken_for_empty(shop, upkeep):
    shop.run("tidy", limit=1)
    assert shop.check(CHECK)[CHECK].passed
    Path("archive").rename("volume")
    Path("archive").mkdir()

    for refused in (access, restore, lambda app: app.run("tidy")):
        with pytest.raises(ServiceError, match="archive lacks"):
            refused(shop)
    assert (shop.count("orders"), list(Path("archive").iterdir())) == (1, [])
    assert shop.check(CHECK)[CHECK].count == 2
    assert any("lacks files" in text for text in doctor_says(shop))
    printed = upkeep("erase", ADDRESS, "--yes")
    assert (printed.status, "lacks the file" in printed.out) == (1, True)

    Path("volume").replace("archive")
    assert (retry(shop).state, words_in_archive()) == ("done", [])
    assert shop.check(CHECK)[CHECK].passed


@pytest.mark.slow
def test_files_that_were_moved_or_deleted_on_purpose_have_a_way_out(shop, upkeep):
    shop.run("tidy")
    Path("archive").rename("moved")
    declare(shop, "tidy", archive={"url": "moved"})
    assert (erase(shop).state, words_in_archive("moved")) == ("copies_remain", ["TWO"])
    assert upkeep("archive", "locate", "elsewhere").status == 1
    assert upkeep("archive", "locate", "moved").out == "Found 2 files.\n"
    assert retry(shop).state == "done"

    [items] = Path("moved/tidy/public.items").rglob("*.jsonl")
    items.write_text(items.read_text().replace("TWO", "2"))
    assert "has a changed file" in erase(shop, "two@example.org").receipt.not_searched[0]
    items.unlink()
    forget = "archive", "forget", "tidy", "--reason", "expired"
    assert "Nothing was changed" in upkeep(*forget).err
    assert upkeep(*forget, "--yes").out == "Forgot 1 file.\n"
    assert retry(shop).state == "done"
    assert restore(shop).restored == {"orders": 2}
    query = "SELECT details ->> 'reason' FROM upkeep.audit_records WHERE action = %s"
    assert shop.column(query, "archive_forgotten") == ["expired"]


@pytest.mark.slow
def test_a_removed_rule_and_another_working_directory_hide_nothing(shop, monkeypatch):
    shop.run("tidy")
    archive = Path("archive").resolve()
    Path("elsewhere").mkdir()
    monkeypatch.setenv("UPKEEP_HOME", str(shop.settings.home.resolve()))
    monkeypatch.chdir("elsewhere")
    shop.configure(rules=None)
    assert {table: len(rows) for table, rows in access(shop)[0].items()} == {
        "items": 2,
        "orders": 1,
    }
    assert (erase(shop).state, words_in_archive(archive)) == ("done", ["TWO"])
    assert restore(shop).restored == {"orders": 2, "items": 1}


def test_no_password_is_part_of_a_folders_place():
    place = ArchiveFolder("sftp://ann:p@ss/word@example.org/a/?token=x").place
    assert place == "sftp://ann@example.org/a"


def rename_everything(app):
    app.sql(
        """ALTER TABLE orders RENAME note TO remark; ALTER TABLE orders RENAME TO sales;
           ALTER TABLE customer RENAME email TO mail; ALTER TABLE customer RENAME name TO title;
           ALTER TABLE customer RENAME password_hash TO digest;
           ALTER TABLE customer RENAME TO client"""
    )
    client = {"identifiers": {"email": "mail"}, "personal": {"title": "null", "mail": "pseudonym"}}
    client["refers_to"] = ["referrer_id"]
    entries = {"client": client, "sales": {"link": "customer_id", "personal": {"remark": "null"}}}
    entries["items"] = {"link": "order_id"}
    app.configure(map={"customer": None, "orders": None, "address": None, **entries}, rules=None)


@pytest.mark.slow
@pytest.mark.parametrize("dump", ["before", "after"])
def test_renamed_tables_and_columns_are_followed_also_through_a_dump(shop, dump):
    shop.sql("DELETE FROM invoices; UPDATE customer SET created = '2020-01-01', referrer_id = NULL")
    # A dump renumbers the columns that follow a dropped one.
    shop.sql("ALTER TABLE orders DROP recipient_id")
    declare(shop, "forget", table="customer", counts_from="created")
    assert [shop.run(job).done for job in ("tidy", "forget")] == [2, 2]
    if dump == "before":
        back_up(shop), restore_backup(shop), shop.check(CHECK)
    rename_everything(shop)
    if dump == "after":
        shop.check(CHECK), back_up(shop), restore_backup(shop)

    rows, _ = access(shop)
    assert (rows["sales"][0]["remark"], rows["client"][0]["mail"]) == ("=ONE note", ADDRESS)
    assert "SECRET" not in str(rows)
    assert (erase(shop).state, words_in_archive()) == ("done", ["TWO"])
    assert ADDRESS not in archived_text()
    assert [restore(shop, job).reasons for job in ("forget", "tidy")] == [set(), set()]
    assert shop.column("SELECT remark FROM sales ORDER BY id") == [None, "TWO note"]


@pytest.mark.slow
def test_a_column_that_cannot_be_told_keeps_the_request_open_until_it_is_named(shop, upkeep):
    shop.sql("ALTER TABLE orders ADD wish text; UPDATE orders SET wish = note")
    shop.run("tidy")
    shop.sql("ALTER TABLE orders RENAME wish TO greeting")
    back_up(shop), restore_backup(shop)
    shop.configure(map={"orders": {"personal": {"greeting": "null"}}})

    request = erase(shop)
    [line] = request.receipt.not_reached
    assert (request.state, line.place) == ("copies_remain", "orders (archived).wish")
    assert any("lacks today" in text for text in doctor_says(shop))
    assert upkeep("archive", "rename", "orders", "orders", "--column", "wish=gruss").status == 1
    assert upkeep("archive", "rename", "orders", "orders", "--column", "wish=greeting").status == 0
    assert (retry(shop).state, words_in_archive()) == ("done", ["TWO"])


@pytest.mark.slow
def test_a_batch_that_never_committed_only_loses_rows_and_drafts_are_swept(shop):
    shop.trigger("upkeep.audit_records", "RAISE 'crash'", "BEFORE INSERT")
    with pytest.raises(psycopg.Error):
        shop.run("tidy")
    [trigger] = shop.column("SELECT proname FROM pg_proc WHERE prosrc LIKE '%crash%'")
    shop.sql(f"DROP FUNCTION {trigger} CASCADE; DELETE FROM orders")
    orders = file_of("orders")
    assert stat.S_IMODE(orders.stat().st_mode) == 0o600
    orders.with_name(f".{orders.name}.x1.draft").write_text(orders.read_text()[:150])
    Path("archive/tidy/notes.draft").write_text("not Upkeep's")

    assert access(shop) == ({}, [])
    assert restore(shop).restored.total() == 0
    assert any("2 files that the record does not know" in text for text in doctor_says(shop))
    assert (erase(shop).state, words_in_archive()) == ("done", ["TWO"])
    assert [path.name for path in Path("archive").rglob("*.draft")] == ["notes.draft"]


@pytest.mark.slow
def test_after_a_restored_backup_newer_files_and_rewrites_are_sound(shop, upkeep):
    shop.run("tidy", limit=1)
    back_up(shop)
    shop.sql(
        """INSERT INTO customer (id, email) VALUES (3, 'three@example.org');
           INSERT INTO orders (id, customer_id, note) VALUES (3, 3, 'NEW note')"""
    )
    shop.run("tidy")
    erase(shop)
    restore_backup(shop)
    assert upkeep("obligations", "apply").status == 0
    assert (restore(shop).reasons, shop.count("orders")) == (set(), 2)
    assert "ONE" not in everything_in(shop.url)

    shop.sql("INSERT INTO customer (id, email) VALUES (3, 'other@example.org')")
    assert access(shop, "other@example.org") == ({}, [])
    erase(shop, "other@example.org")
    assert words_in_archive() == ["TWO", "NEW"]
    assert (erase(shop, "three@example.org").state, words_in_archive()) == ("done", ["TWO"])


@pytest.mark.parametrize("knows_creation", [True, False])
@pytest.mark.slow
def test_an_erasure_that_is_applied_again_spares_a_person_who_came_back(
    app, upkeep, knows_creation
):
    app.sql(
        """CREATE TABLE members (id int PRIMARY KEY, email text, name text, made timestamptz,
                                 ended date DEFAULT '2020-01-01');
           INSERT INTO members VALUES (1, 'one@example.org', 'ONE', '2019-01-01')"""
    )
    entry = {"identifiers": {"email": "email"}, "on_erasure": "delete"}
    app.configure(map={"members": entry | ({"created": "made"} if knows_creation else {})})
    declare(app, "tidy", table="members", counts_from="ended")
    app.run("tidy")
    shutil.copytree("archive", "copy")
    erase(app)
    app.sql("INSERT INTO members VALUES (1, %s, 'NEW', now())", ADDRESS)
    app.run("tidy")
    shutil.copytree("copy", "archive", dirs_exist_ok=True)
    app.sql("TRUNCATE upkeep.erasures, upkeep.obligations_file")

    [request] = upkeep("obligations", "apply", "--json").json["requests"]
    assert words_in_archive() == ["NEW"]
    assert request["state"] == ("done" if knows_creation else "copies_remain")


@pytest.mark.slow
def test_a_personal_key_survives_nowhere(app):
    app.sql(
        """CREATE TABLE members (email text PRIMARY KEY, ended date DEFAULT '2020-01-01');
           CREATE TABLE cards (id int PRIMARY KEY, member text REFERENCES members, code text);
           INSERT INTO members VALUES ('one@example.org'), ('two@example.org');
           INSERT INTO cards VALUES (1, 'one@example.org', 'ONE'), (2, 'two@example.org', 'TWO')"""
    )
    members = {"identifiers": {"email": "email"}, "on_erasure": "delete"}
    app.configure(
        map={"members": members, "cards": {"link": "member", "personal": {"member": "null"}}}
    )
    related = [ITEMS | {"table": "cards", "key": "id", "link": "member"}]
    declare(app, "tidy", table="members", key="email", counts_from="ended", related=related)
    app.configure(map={"cards": {"on_erasure": "scrub"}})
    app.run("tidy")
    owners = [json.loads(line)["upkeep_people"] for line in file_of("cards").open()]
    assert [text for text in owners if "example" in text or text == "[]"] == []
    assert erase(app).receipt.unaccepted == ["cards (archived).code"]
    app.configure(map={"cards": {"personal": {"code": "null"}}})
    with app.open() as core:
        assert (core.requests.retry().requests[0].state, "ONE" in archived_text()) == (
            "done",
            False,
        )
    assert ADDRESS not in archived_text() + everything_in(app.url)
    assert "two@example.org" in archived_text()


@pytest.mark.slow
def test_a_key_that_the_files_need_is_missed(shop):
    old, new = "old-key-0123456789", "new-key-0123456789"
    shop.configure(pseudonym_keys=old)
    shop.run("tidy")
    shop.configure(pseudonym_keys=new)
    assert "put it back" in shop.check(CHECK)[CHECK].ids[0]
    with pytest.raises(ServiceError, match="archived under the key"):
        access(shop)
    shop.configure(pseudonym_keys=f"{new},{old}")
    shop.sql("DELETE FROM invoices; UPDATE customer SET referrer_id = NULL; DELETE FROM customer")
    assert (erase(shop).state, words_in_archive()) == ("done", ["TWO"])
