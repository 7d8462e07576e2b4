import json
import shutil
import zipfile
from pathlib import Path

import pytest

from orchestration.common.errors import UpkeepError
from tests.support.application import everything_in
from tests.support.archives import archived_text, declare
from tests.support.shop import ADDRESS, rows_by_table


@pytest.mark.parametrize("file_format", ["parquet", "jsonl"])
@pytest.mark.slow
def test_a_restore_gives_back_exactly_what_was_deleted(app, upkeep, file_format):
    app.sql(
        """CREATE TABLE "a/b" (
               id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, at timestamptz, doc json, n numeric,
               twice int GENERATED ALWAYS AS (id * 2) STORED, f float, raw bytea, a text[], t text);
           INSERT INTO "a/b" (at, doc, n, f, raw, a, t) VALUES
               ('2020-01-01 00:00:00.000001', '{"b": 1.10,  "a": 2}', 1e40, 0.1, '\\x00ff',
                '[2:3]={a,NULL}', E'\\n\u2028'),
               ('1999-01-01', 'null', 'NaN', 'Infinity', '', '{}', ''),
               ('2020-01-01', NULL, NULL, NULL, NULL, NULL, NULL);
           CREATE TABLE tags AS SELECT 1 AS owner, 'x' AS tag FROM generate_series(1, 2)"""
    )
    tags = {"table": "tags", "key": "owner", "link": "owner", "action": "delete"}
    declare(
        app,
        "tidy",
        table="a/b",
        counts_from="at",
        related=[tags],
        archive={"url": "archive", "format": file_format},
    )

    def rows():
        return [line for line in everything_in(app.url).splitlines() if line.startswith("public.")]

    before = rows()
    assert app.run("tidy", dry_run=True).done == 3
    assert not Path("archive").exists()
    assert app.run("tidy").done == 3
    assert rows() == []
    assert [each["table"] for each in upkeep("archive", "list", "tidy", "--json").json] == [
        "tags",
        "a/b",
    ]
    assert "Nothing was changed" in upkeep("archive", "restore", "tidy").err
    for restored in ({"a/b": 3, "tags": 2}, {"a/b": 0, "tags": 0}):
        assert upkeep("archive", "restore", "tidy", "--yes", "--json").json["restored"] == restored
        assert rows() == before


def test_a_programs_run_is_on_record_under_the_rules_name(shop):
    with shop.open("support desk") as core:
        core.rules.run("tidy")
        [record] = core.audit.find("orders", "1")
    assert (record.job, record.operator) == ("tidy", "support desk")


def test_nothing_is_deleted_unless_it_is_archived(shop):
    Path("archive").write_text("a file, where a folder should be")
    with pytest.raises(UpkeepError, match=r"the archive at .*/archive cannot be used"):
        shop.run("tidy")
    assert shop.count("items") == 3


def test_held_and_refused_rows_are_not_archived(shop, upkeep):
    upkeep("hold", "add", "customer", 2, "--reason", "case 1")
    shop.sql(
        "INSERT INTO orders VALUES (3, 1, NULL, NULL, 'REFUSED'); "
        "CREATE TABLE claims AS SELECT 3 AS id"
    )
    shop.sql("ALTER TABLE claims ADD FOREIGN KEY (id) REFERENCES orders")
    assert shop.run("tidy").ids == ["1"]
    assert [word for word in ("ONE", "TWO", "REFUSED") if word in archived_text()] == ["ONE"]


@pytest.mark.slow
def test_requests_cover_archives_and_a_restore_brings_nobody_back(shop, upkeep):
    shop.run("tidy")
    shutil.copytree("archive", "backup")
    upkeep("access", ADDRESS, "--out", "copy.zip")
    with zipfile.ZipFile("copy.zip") as file:
        assert [row["note"] for row in json.loads(file.read("data.json"))["orders (archived)"]] == [
            "=ONE note"
        ]

    before = archived_text(), everything_in(shop.url)
    assert "would be erased items 2" in upkeep("erase", ADDRESS).words
    assert (archived_text(), everything_in(shop.url)) == before

    [request] = upkeep("erase", ADDRESS, "--yes", "--json").json["requests"]
    erased = [line for line in request["receipt"]["erased"] if line["note"] == "in the archive"]
    assert rows_by_table(erased) == {"orders": 1, "items": 2}
    assert "ONE" not in archived_text()
    assert len(shop.audited("erased_in_archive")) == 3
    trail = upkeep("audit", "show", "orders", 1, "--json").json
    assert [each["action"] for each in trail][-1] == "erased_in_archive"
    assert trail[-1]["details"] == {"erasures": [request["id"]]}

    shutil.copytree("backup", "archive", dirs_exist_ok=True)
    assert upkeep("archive", "restore", "tidy", "--yes", "--json").json["restored"] == {
        "orders": 2,
        "items": 1,
    }
    assert "ONE" not in everything_in(shop.url)
    assert shop.row("orders", 2).note == "TWO note"


@pytest.mark.slow
def test_a_person_who_is_only_in_the_archive_is_erased_there(shop, upkeep):
    shop.sql("DELETE FROM invoices; UPDATE customer SET created = '2020-01-01', referrer_id = NULL")
    declare(shop, "forget", table="customer", counts_from="created")
    assert [shop.run(job).done for job in ("tidy", "forget")] == [2, 2]
    assert upkeep("erase", ADDRESS, "--yes").status == 0
    assert [word for word in ("ONE", ADDRESS, "TWO") if word in archived_text()] == ["TWO"]
    assert upkeep("archive", "restore", "forget", "--yes", "--json").json["restored"] == {
        "customer": 2
    }


def test_the_record_counts_the_related_rows_that_went_with_the_rules_own(shop):
    shop.sql("CREATE TABLE bills (order_id int REFERENCES orders DEFERRABLE INITIALLY DEFERRED)")
    shop.sql("INSERT INTO bills VALUES (2)")
    before = shop.count("items")
    assert shop.run("tidy").refused == 1
    [details] = shop.column("SELECT details FROM upkeep.audit_records WHERE action = 'deleted'")
    assert details["related"] == {"items": before - shop.count("items")} != {"items": 0}
