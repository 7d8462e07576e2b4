"""Archived rows and audit records as DataFrames."""

from datetime import timedelta
from pathlib import Path

import pytest

from orchestration import UpkeepError
from tests.support.archives import declare, erase
from tests.support.shop import ADDRESS


def frames(app, *days):
    with app.open() as core:
        return core.archives.frames("tidy", *days)


@pytest.mark.parametrize("file_format", ["parquet", "jsonl"])
def test_rows_of_all_batches_are_text_under_todays_names(app, file_format):
    app.sql("""CREATE TABLE visits (id int PRIMARY KEY, at date, a numeric, b text, gone text);
        INSERT INTO visits VALUES (1, '2020-01-01', 1.10, NULL, 'x'),
                                  (2, '2020-01-02', 2, '', 'y')""")
    archive = {"url": "archive", "format": file_format}
    declare(app, "tidy", table="visits", counts_from="at", archive=archive)
    app.run("tidy", limit=1)
    app.sql("ALTER TABLE visits DROP gone; ALTER TABLE visits RENAME a TO gone")
    app.run("tidy")

    [(table, frame)] = frames(app).items()

    assert table == "visits"
    assert frame[["upkeep_key", "gone", "b", "gone (dropped)"]].fillna("-").values.tolist() == [
        ["1", "1.10", "-", "x"],
        ["2", "2", "", "-"],
    ]
    assert frame["upkeep_archived_at"].is_monotonic_increasing
    tomorrow = app.settings.today() + timedelta(1)
    assert frames(app, tomorrow)["visits"]["gone"].tolist() == []
    with pytest.raises(UpkeepError, match="ends before"):
        frames(app, tomorrow, app.settings.today())


@pytest.mark.slow
def test_an_erased_person_is_in_no_frame_even_if_a_backup_brings_the_file_back(shop):
    shop.run("tidy")
    assert "ONE" in "".join(frame.to_csv() for frame in frames(shop).values())
    backup = {path: path.read_bytes() for path in Path("archive").rglob("*.jsonl")}
    erase(shop, ADDRESS)
    for path, content in backup.items():
        path.write_bytes(content)
    text = "".join(frame.to_csv() for frame in frames(shop).values())
    assert ("ONE" in text, "TWO" in text) == (False, True)


def test_a_missing_file_is_an_error_and_not_a_shorter_frame(shop):
    shop.run("tidy")
    next(Path("archive").rglob("*.jsonl")).unlink()
    with pytest.raises(UpkeepError, match="archive locate"):
        frames(shop)


def test_the_trail_has_a_row_for_each_record_and_its_columns_even_when_empty(app):
    keys = [app.add_old_lead(), app.add_old_lead()]
    app.run("pseudonymize_leads")
    today = app.settings.today()
    with app.open() as core:
        records = core.audit.frame(today - timedelta(3))
        empty = core.audit.frame(today - timedelta(3), today - timedelta(1))
    assert records.query("action == 'pseudonymized'")["keys"].tolist() == [keys]
    assert len(records) == records["hash"].count() == app.count("upkeep.audit_records")
    assert (empty["at"].dt.date.tolist(), list(empty)) == ([], list(records))
