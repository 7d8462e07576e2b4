"""With UPKEEP_FILES_URL, nothing of value lives on one worker's disk."""

import json
from uuid import uuid4

import fsspec
import pytest

from tests.support.shop import ADDRESS

EXPORTED = "obligations_are_exported"


@pytest.fixture
def url(shop):
    shop.configure(files_url=f"memory://{uuid4().hex}", pseudonym_keys="a-key-0123456789abcdef")
    return shop.settings.files_url.get_secret_value()


def stored(url):
    with fsspec.open(f"{url}/obligations.json") as file:
        return json.load(file)


@pytest.mark.slow
def test_each_change_is_exported_and_a_restored_database_takes_it_back(shop, upkeep, url):
    shop.configure(map={"customer": {"created": "created"}})
    upkeep("hold", "add", "customer", 2, "--reason", "case 1")
    upkeep("erase", ADDRESS, "--yes")
    assert [len(stored(url)[part]) for part in ("holds", "erasures")] == [1, 1]
    assert shop.check(EXPORTED)[EXPORTED].passed

    shop.sql("DELETE FROM upkeep.holds; DELETE FROM upkeep.erasures")
    shop.sql("UPDATE customer SET email = %s WHERE id = 1", ADDRESS)
    assert upkeep("hold", "add", "orders", 2, "--reason", "case 2").status == 0
    assert [len(stored(url)[part]) for part in ("holds", "erasures")] == [2, 1]
    assert shop.check(EXPORTED)[EXPORTED].count == 2
    assert upkeep("obligations", "apply", "--json").on_receipts("erased", "customer") == ["1"]
    assert shop.check(EXPORTED)[EXPORTED].passed


@pytest.mark.slow
def test_reports_go_there_too_and_old_ones_are_pruned(shop, url, instance):
    days = [shop.settings.today().replace(year=2001, day=1), shop.settings.today()]
    files = fsspec.filesystem("memory")
    with shop.open() as upkeep:
        upkeep.jobs.reports.write_daily(days)
        assert upkeep.jobs.runs.prune()["report_files"] == 4
    assert [str(days[1]) in name for name in files.find(url)] == [True] * 4


def test_migrating_on_another_machine_leaves_no_file_to_be_missed(shop, upkeep, url):
    assert upkeep("migrate").status == 0
    shop.configure(files_url=f"memory://{uuid4().hex}")
    assert upkeep("erase", ADDRESS, "--yes").status == 0
