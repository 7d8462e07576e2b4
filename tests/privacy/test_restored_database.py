"""The obligations outlive a restore, and a person who has come back is not erased on a guess."""

import json
import resource
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from orchestration import ConflictError, Upkeep
from tests.support.archives import back_up, restore_backup
from tests.support.shop import ADDRESS

FILE = Path(".upkeep/obligations.json")
CHECK = "obligations_are_exported"
MEMBERS = """
[map.members]
identifiers = { email = "email" }
on_erasure = "delete"
[rules.tidy]
table = "members"
counts_from = "created_at"
period = "1y"
action = "delete"
archive = "archive"
"""


@pytest.fixture
def club(app):
    app.sql("CREATE TABLE members (id int PRIMARY KEY, email text, name text, created_at date)")
    join(app, 1, "OLD")
    app.sql("INSERT INTO members VALUES (2, 'two@example.org', 'TWO', '2020-01-01')")
    app.configure(MEMBERS)
    return app


def join(app, key, name, day="2020-01-01"):
    app.sql("INSERT INTO members VALUES (%s, %s, %s, %s)", key, ADDRESS, name, day)


def names(app):
    return app.column("SELECT name FROM members ORDER BY id")


def forget_obligations(app):
    """What a restored backup does to Upkeep's own tables."""
    app.sql("TRUNCATE upkeep.holds, upkeep.erasures, upkeep.obligations_file")


def on_a_full_disk(*arguments):
    return subprocess.run(
        [sys.executable, "-B", "-m", "orchestration", *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
def test_nothing_is_destroyed_while_the_file_knows_more(club, upkeep):
    upkeep("hold", "add", "members", 2, "--reason", "case 1")
    forget_obligations(club)
    with club.open() as core:
        for destroy in (
            lambda: core.rules.run("tidy"),
            lambda: core.rules.scrub_again(),
            lambda: core.privacy.erase("two@example.org"),
            lambda: core.archives.restore("tidy"),
        ):
            with pytest.raises(ConflictError, match="run `upkeep obligations apply`"):
                destroy()
        assert club.check(CHECK)[CHECK].count == 1

        core.holds.place("members", "1", "case 2")
        assert len(json.loads(FILE.read_text())["holds"]) == 2
        assert upkeep("obligations", "apply").out == "Restored 1 hold.\n"
        assert club.check(CHECK)[CHECK].passed
        assert core.rules.run("tidy").held == 2


@pytest.mark.parametrize("mishap", [FILE.unlink, lambda: FILE.write_text("{")])
@pytest.mark.slow
def test_a_file_that_cannot_be_read_is_not_taken_for_empty(club, upkeep, mishap):
    upkeep("hold", "add", "members", 2, "--reason", "case 1")
    mishap()
    assert upkeep("migrate").status == 0
    for command in (["obligations", "apply"], ["erase", ADDRESS, "--yes"]):
        refused = upkeep(*command)
        assert refused.status != 0
        assert "obligations.json" in refused.err
    assert "obligations.json" in club.check(CHECK)[CHECK].error
    assert names(club) == ["OLD", "TWO"]

    FILE.unlink(missing_ok=True)
    assert upkeep("obligations", "export").status == 0
    assert upkeep("erase", ADDRESS, "--yes").status == 0


def test_a_machine_that_has_never_had_the_file_destroys_nothing(club, upkeep):
    upkeep("hold", "add", "members", 2, "--reason", "case 1")
    club.configure(home="elsewhere")
    assert upkeep("migrate").status == 0
    assert "obligations.json is missing" in upkeep("erase", ADDRESS, "--yes").err
    assert (names(club), club.check(CHECK)[CHECK].passed) == (["OLD", "TWO"], False)


@pytest.mark.slow
def test_a_full_disk_keeps_the_old_export_and_records_no_access(club, upkeep):
    upkeep("hold", "add", "members", 2, "--reason", "case 1")
    upkeep("obligations", "export", "kept.json")
    before = {path: path.read_bytes() for path in (FILE, Path("kept.json"))}
    club.sql("UPDATE upkeep.holds SET reason = 'case 2'")
    for command in (
        ["obligations", "export", "kept.json"],
        ["obligations", "export"],
        ["access", ADDRESS, "--out", "copy.zip"],
    ):
        assert on_a_full_disk(*command).returncode != 0
    assert {path: path.read_bytes() for path in before} == before
    assert [*Path().rglob("*.draft"), *Path().glob("*.zip")] == []
    assert upkeep("request", "list", "--json").json == []


def test_apply_leaves_a_finished_erasure_alone(club, upkeep):
    upkeep("erase", ADDRESS, "--yes")
    join(club, 3, "BACK")
    applied = upkeep("obligations", "apply")
    assert (applied.status, names(club)) == (0, ["TWO", "BACK"])
    assert "have its identifier again: members 3" in applied.out


def test_a_row_that_a_restore_brought_back_unchanged_is_erased_again(club, upkeep):
    upkeep("erase", ADDRESS, "--yes")
    forget_obligations(club)
    join(club, 1, "OLD")
    assert (upkeep("obligations", "apply").status, names(club)) == (0, ["TWO"])


def test_a_stated_time_of_creation_tells_old_from_new(club, upkeep):
    upkeep("erase", ADDRESS, "--yes")
    forget_obligations(club)
    join(club, 1, "BACK", "2999-01-01")
    join(club, 3, "OLD, as it was earlier")
    club.configure(map={"members": {"created": "created_at"}})
    assert (upkeep("obligations", "apply").status, names(club)) == (0, ["BACK", "TWO"])


@pytest.mark.slow
def test_otherwise_a_person_decides_and_no_columns_name_does(club, upkeep):
    upkeep("erase", ADDRESS, "--yes")
    forget_obligations(club)
    join(club, 1, "BACK, under the old key")
    join(club, 3, "OLD, as it was earlier")

    applied = upkeep("obligations", "apply", "--json")
    [request] = applied.json["requests"]
    assert (applied.status, len(names(club))) == (1, 3)
    assert [line["keys"] for line in request["receipt"]["undecided"]] == [["1", "3"]]
    assert club.check("no_erasure_is_overdue")["no_erasure_is_overdue"].count == 1

    reference = request["reference"]
    assert "no such row" in upkeep("request", "erase", reference, "members", 2, "--yes").err
    assert upkeep("request", "erase", reference, "members", 3, "--yes").status == 1
    assert "complete" in upkeep("request", "accept", reference, "--reason", "came back").out
    upkeep("obligations", "apply")
    assert names(club) == ["BACK, under the old key", "TWO"]


def test_an_erasure_that_waited_for_a_hold_takes_only_the_rows_that_waited(club):
    with Upkeep(club.settings, actor="officer") as core:
        hold = core.holds.place("members", "1", "case 1")
        core.privacy.erase(ADDRESS)
        club.sql("UPDATE members SET name = 'OLD, renamed' WHERE id = 1")
        join(club, 3, "BACK")
        _, report = core.holds.release(str(hold.id))
    assert names(club) == ["TWO", "BACK"]
    assert report.requests[0].state == "copies_remain"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: '{"format":2,"holds":[' + "{}," * 330_000 + '{}],"erasures":[]}', "holds.0.id"),
        (lambda: "[" * 100_000, "recursion limit"),
        (lambda: "[" + "0," * 5_000_000, "over the limit of 100 MB and 4,000,000 values"),
    ],
)
def test_a_hostile_file_is_refused_in_little_memory(app, upkeep, content, cause):
    Path("given.json").write_text(content())
    tracemalloc.start()
    refused = upkeep("obligations", "apply", "given.json")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (refused.status, cause in refused.err) == (2, True)
    assert peak < 150_000_000


@pytest.mark.parametrize("meanwhile", ["a hold", "a restore"])
@pytest.mark.slow
def test_a_row_with_another_address_by_now_is_neither_erased_nor_forgotten(club, upkeep, meanwhile):
    if meanwhile == "a hold":
        hold = upkeep("hold", "add", "members", 1, "--reason", "case 1", "--json").json
        upkeep("erase", ADDRESS, "--yes")
        command = ["hold", "release", hold["id"]]
    else:
        upkeep("erase", ADDRESS, "--yes")
        forget_obligations(club)
        join(club, 1, "OLD")
        command = ["obligations", "apply"]
    club.sql("UPDATE members SET email = 'other@example.org' WHERE id = 1")

    [request] = upkeep(*command, "--json").json["requests"]
    assert (request["state"], names(club)) == ("copies_remain", ["OLD", "TWO"])
    decided = upkeep("request", "erase", request["reference"], "members", 1, "--yes")
    assert ("It is complete" in decided.out, names(club)) == (True, ["TWO"])


@pytest.mark.slow
def test_a_hold_that_was_moved_after_the_backup_is_moved_again(club, upkeep):
    with club.open() as core:
        hold = core.holds.place("members", "1", "case 1")
    back_up(club)
    upkeep("hold", "move", hold.id, "members", 2)
    restore_backup(club)
    with club.open() as core:
        with pytest.raises(ConflictError, match="run `upkeep obligations apply`"):
            core.rules.run("tidy")
        core.holds.release(str(core.holds.place("members", "1", "rewrites the file").id))
        assert upkeep("obligations", "export").status == 1
        assert upkeep("obligations", "apply").out == "Restored 1 hold.\n"
        core.rules.run("tidy")
    assert (names(club), club.check(CHECK)[CHECK].passed) == (["TWO"], True)


def test_a_new_row_that_equals_the_erased_one_is_not_called_a_stray_copy(club, upkeep):
    club.sql("UPDATE members SET name = %s WHERE id = 2", ADDRESS)  # keeps the request open
    upkeep("erase", ADDRESS, "--yes")
    join(club, 1, "OLD")
    with club.open() as core:
        receipt = core.requests.retry().requests[0].receipt
    assert [line.keys for line in receipt.undecided] == [["1"]]
    assert [line.keys for line in receipt.not_reached] == [["2"]]
