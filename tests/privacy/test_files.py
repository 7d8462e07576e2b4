"""Files that rows name."""

import io
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from orchestration.data_map.entries import MapEntry
from orchestration.data_map.file_store import FileStore
from orchestration.data_map.files.folder import Folder
from orchestration.database import Table
from tests.support.application import everything_in
from tests.support.archives import declare, retry
from tests.support.requests import A, B, erase, set_up, values

RULE = {"table": "uploads", "counts_from": "at", "period": "1y", "action": "delete"}


@pytest.fixture
def uploads(app):
    """A has a file of their own, and one that B's row names too."""
    set_up(
        app,
        """CREATE TABLE uploads (id int PRIMARY KEY, user_id int REFERENCES users, path text,
                                 at date DEFAULT '2020-01-01');
           INSERT INTO uploads VALUES (1, 1, 'a/own.txt'), (2, 1, 'both.txt'), (3, 2, './both.txt'),
                                      (4, 2, 'b.txt')""",
        '[map.uploads]\nfiles = { path = "store" }',
    )
    Path("store/a").mkdir(parents=True)
    for name in ("a/own.txt", "both.txt", "b.txt"):
        Path("store", name).write_text(name.upper())
    return app


def stored():
    return sorted(path.name for path in Path("store").rglob("*.txt"))


def counts(request):
    return {
        part: sum(line.rows for line in lines) for part, lines in request.receipt.files if lines
    }


@pytest.mark.slow
@pytest.mark.parametrize("archived", ["false", "id = 1", "id = 3", "true"])
def test_a_file_is_handed_over_and_goes_with_the_last_row_that_names_it(uploads, archived):
    declare(uploads, "tidy", table="uploads", counts_from="at", filter=archived)
    uploads.run("tidy")
    with uploads.open() as core:
        file = zipfile.ZipFile(io.BytesIO(core.privacy.access(A)[1]))
    assert file.read("files/uploads/path/a/own.txt") == b"A/OWN.TXT"
    assert sum(name.startswith("files/") for name in file.namelist()) == 2
    erase(uploads, preview=True)
    assert stored() == ["b.txt", "both.txt", "own.txt"]

    request = erase(uploads)
    assert (request.state, counts(request)) == ("done", {"removed": 1, "shared": 1})
    assert (stored(), "own.txt" in everything_in(uploads.url)) == (["b.txt", "both.txt"], False)
    assert (erase(uploads, B).state, stored()) == ("done", [])


def test_a_rule_removes_files_but_not_those_of_held_rows(uploads, upkeep):
    uploads.configure(rules={"tidy": RULE})
    upkeep("hold", "add", "uploads", 3, "--reason", "case")
    with uploads.open() as core:
        core.rules.preview("tidy")
        assert len(stored()) == 3
        core.rules.run("tidy")
    assert (stored(), uploads.count("upkeep.file_removals")) == (["both.txt"], 0)


def test_a_refused_erasure_leaves_the_files(uploads):
    uploads.trigger("users", "RAISE 'no'")
    assert (erase(uploads).state, len(stored())) == ("refused", 3)
    assert uploads.count("upkeep.file_removals") == 0


def test_a_rule_keeps_trying_while_the_folder_is_away(uploads):
    uploads.configure(rules={"tidy": RULE})
    Path("store").rename("away")
    with uploads.open() as core:
        core.rules.run("tidy")
        Path("away").rename("store")
        assert (core.jobs.follow_ups.has_work(), len(stored())) == (False, 3)
        uploads.sql("UPDATE upkeep.file_removals SET next_attempt_at = now()")
        assert (core.jobs.follow_ups.has_work(), core.jobs.follow_ups.run()) == (True, 1)
    assert stored() == []


def test_a_missing_file_keeps_an_erasure_open(uploads):
    Path("store").rename("away")
    assert erase(uploads).receipt.unaccepted == ["uploads.path (files)"]
    uploads.configure(map={"uploads": {"files": {"path": "away"}}})
    assert (retry(uploads).state, Path("away/a/own.txt").exists()) == ("done", False)


def test_a_crash_after_the_removal_loses_nothing(uploads, monkeypatch):
    remove = FileStore.remove

    def crashing(store, name):
        remove(store, name)
        raise KeyboardInterrupt

    monkeypatch.setattr(FileStore, "remove", crashing)
    with pytest.raises(KeyboardInterrupt):
        erase(uploads)
    assert values(uploads, "state", "upkeep.requests") == ["unconfirmed"]
    request = retry(uploads)
    assert (request.state, counts(request)) == ("done", {"removed": 1, "shared": 1})


@pytest.mark.parametrize(
    "value", ["../secret.txt", "link.txt", "up/secret.txt", "a", "{here}/secret.txt"]
)
def test_no_value_leads_outside_the_folder(uploads, value):
    Path("secret.txt").write_text("SECRET")
    Path("store/link.txt").symlink_to("../secret.txt")
    Path("store/up").symlink_to("..")
    uploads.sql("UPDATE uploads SET path = %s WHERE id = 1", value.format(here=Path.cwd()))
    with uploads.open() as core:
        request, content = core.privacy.access(A)
    file = zipfile.ZipFile(io.BytesIO(content))
    assert not any(b"SECRET" in file.read(name) for name in file.namelist())
    assert request.state == erase(uploads).state == "copies_remain"
    assert (Path("secret.txt").exists(), Path("store/a/own.txt").exists()) == (True, True)


@given(
    st.lists(st.sampled_from(["a", "..", ".", "/", "\\", "*", "%2e", "://", "\0", "~"])).map(
        "".join
    )
)
def test_a_name_in_a_bucket_has_only_plain_steps(value):
    folder = Folder(MapEntry(Table.named("public", "uploads")), "path", SecretStr("memory://b/up"))
    steps = (folder.file_named(value) or "a").replace("\\", "/").split("/")
    assert {"", ".", ".."}.isdisjoint(steps)


def test_a_list_of_files(app):
    set_up(
        app,
        """ALTER TABLE users ADD doc jsonb;
           UPDATE users SET doc = '{"scans": [{"at": "x.txt"}, {"at": "y.txt"}]}' WHERE id = 1""",
        'files = { "doc->scans->at" = "store" }',
    )
    Path("store").mkdir()
    for name in ("x.txt", "y.txt", "z.txt"):
        Path("store", name).touch()
    assert (counts(erase(app)), stored()) == ({"removed": 2}, ["z.txt"])


@pytest.mark.parametrize(
    "value", ["file://{here}/store/a/own.txt", "link", "https://cdn.example.org/x/a/own.txt?w=1"]
)
def test_a_file_stays_however_another_row_names_it(uploads, value):
    Path("store/link").symlink_to("a/own.txt")
    uploads.sql("UPDATE uploads SET path = %s WHERE id = 4", value.format(here=Path.cwd()))
    assert (counts(erase(uploads)), "own.txt" in stored()) == ({"shared": 2}, True)
