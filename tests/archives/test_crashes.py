"""No rollback undoes the rewrite of a file, so its record must outlive a crash."""

from pathlib import Path

import pytest

from orchestration.data_map.file_store import FileStore
from orchestration.privacy.strays import StraySearch
from tests.support.archives import erase, restore, retry, words_in_archive

pytestmark = pytest.mark.slow
WRITE = FileStore.write


class CrashError(Exception):
    pass


def crash(*_):
    raise CrashError


def write_rows_and_crash(store, path, content):
    WRITE(store, path, content)
    if path.endswith(".jsonl"):
        raise CrashError


def write_all_but_rows(store, path, content):
    (crash if path.endswith(".jsonl") else WRITE)(store, path, content)


CRASHES = {
    "before a rewrite": (FileStore, "write", write_all_but_rows),
    "after a rewrite": (FileStore, "write", write_rows_and_crash),
    "after the record": (StraySearch, "_conclude", crash),
}


def erase_until(moment, shop):
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(*CRASHES[moment])
        with pytest.raises(CrashError):
            erase(shop)


def in_the_archive(request):
    lines = request.receipt.erased
    return sorted((line.table, line.rows) for line in lines if line.note == "in the archive")


@pytest.mark.parametrize("moment", CRASHES)
def test_each_archived_row_is_on_record_once_wherever_an_erasure_crashes(shop, moment):
    shop.run("tidy")
    erase_until(moment, shop)
    request = retry(shop)
    assert (request.state, words_in_archive()) == ("done", ["TWO"])
    assert in_the_archive(request) == [("items", 2), ("orders", 1)]
    assert restore(shop).restored == {"orders": 2, "items": 1}
    assert len(shop.audited("erased_in_archive")) == 3


def test_another_erasure_of_the_same_files_keeps_the_record_of_the_one_that_crashed(shop):
    shop.run("tidy")
    erase_until("after a rewrite", shop)
    assert in_the_archive(erase(shop, "two@example.org")) == [("items", 1), ("orders", 1)]
    assert in_the_archive(retry(shop)) == [("items", 2), ("orders", 1)]
    assert len(shop.audited("erased_in_archive")) == 5


def test_a_file_that_lost_its_last_row_in_a_crash_is_on_record_and_counts_as_empty(shop):
    shop.run("tidy", limit=1)
    erase_until("after a rewrite", shop)
    assert [path.read_text() for path in Path("archive/tidy/public.items").rglob("*.jsonl")] == [""]
    assert in_the_archive(retry(shop)) == [("items", 2), ("orders", 1)]
    assert shop.column("SELECT rows FROM upkeep.archive_files ORDER BY position") == [0, 1]


def test_rows_in_files_that_the_record_does_not_know_are_on_record_once_too(shop):
    shop.run("tidy")
    shop.sql("DELETE FROM upkeep.archive_files")
    erase_until("after a rewrite", shop)
    assert in_the_archive(retry(shop)) == [("items", 2), ("orders", 1)]
    erase(shop, "nobody@example.org")
    assert len(shop.audited("erased_in_archive")) == 3
