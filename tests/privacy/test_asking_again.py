"""A second erasure for one identifier, and a retry, neither destroy more nor claim more."""

import pytest

from orchestration.common.errors import ConflictError
from tests.support import archives
from tests.support.requests import A, B, erase, handed_over, set_up, values

pytestmark = pytest.mark.slow
live_and_archived = pytest.mark.parametrize("is_archived", [False, True])

PHONE = "+49 30 23125001"
BILLS = f"""CREATE TABLE bills (id int PRIMARY KEY, user_id int REFERENCES users,
                                note text, at date);
            INSERT INTO bills VALUES (1, 1, 'to {A}', '2020-01-01')"""
KEPT = """[map.bills]
          on_erasure = "keep"
          keep_reason = "Tax law"
          mentions = { note = { replace = "x" } }"""
CHATS = f"""CREATE TABLE chats (id int PRIMARY KEY, a int REFERENCES users, b int REFERENCES users,
                                body text, at date DEFAULT '2020-01-01');
            INSERT INTO chats VALUES (1, 1, 2, 'I am {A}'), (2, 1, 1, 'own')"""
CHATS_MAP = '[map.chats]\nlink = ["a", "b"]\npersonal = { body = "null" }\n'


def archive(app, table, is_archived):
    if is_archived:
        archives.declare(app, "tidy", table=table, counts_from="at")
        app.run("tidy")
    return table + " (archived)" * is_archived


def text_of(app, table):
    return archives.archived_text() + str(app.sql(f"TABLE {table}"))


@live_and_archived
def test_mentions_never_changes_a_row_that_must_be_kept(app, is_archived):
    set_up(app, BILLS, KEPT)
    place = archive(app, "bills", is_archived)
    first = erase(app)
    assert first.state == "done"
    assert [(line.table, line.note) for line in first.receipt.kept] == [(place, "Tax law")]
    assert app.audited("kept") == ["1"]

    second = erase(app)
    [line] = second.receipt.not_reached
    assert (second.state, line.place) == ("copies_remain", f"{place}.note")
    assert "accept it if it must stay" in line.note
    assert f"to {A}" in text_of(app, "bills")


@live_and_archived
def test_asking_again_goes_on_with_the_unfinished_erasure(app, is_archived):
    set_up(app, CHATS, CHATS_MAP)
    archive(app, "chats", is_archived)
    first, second = erase(app), erase(app)
    assert (second.id, second.state) == (first.id, "copies_remain")

    app.configure(map={"chats": {"when_shared": "erase"}})
    third = erase(app)
    assert (third.id, third.state, third.receipt.shared) == (first.id, "done", [])
    keys = [key for line in third.receipt.erased if line.table == "chats" for key in line.keys]
    assert sorted(keys) == ["1", "2"]
    assert A not in text_of(app, "chats")


def test_a_further_request_is_not_complete_before_the_earlier_one(app):
    set_up(app, CHATS.replace(A, "somebody"), CHATS_MAP)
    first = erase(app)
    with app.open() as core:
        entered = core.requests.add("erasure", A)
        second = erase(app)
        assert (second.id, second.state) == (entered.id, "copies_remain")
        assert first.reference in second.receipt.not_reached[0].note
    app.configure(map={"chats": {"when_shared": "erase"}})
    with app.open() as core:
        assert [each.state for each in core.requests.retry().requests] == ["done", "done"]
    assert values(app, "body", "chats") == [None, None]


@live_and_archived
@pytest.mark.parametrize(("mentions", "text"), [("", A), ('body = { replace = "x" }', "x")])
def test_a_shared_row_that_may_stay_is_no_stray_copy_and_mentions_applies_at_once(
    app, is_archived, mentions, text
):
    allowed = f'when_shared = "keep"\nmentions = {{ {mentions} }}'
    set_up(app, CHATS + f"; CREATE TABLE log AS SELECT '{A}' AS line", CHATS_MAP + allowed)
    archive(app, "chats", is_archived)
    for one_pass in (erase, archives.retry):
        assert one_pass(app).receipt.unaccepted == ["log.line"]
        assert f"I am {text}" in text_of(app, "chats")


@live_and_archived
def test_a_row_that_went_with_its_other_owner_is_no_longer_listed_as_shared(app, is_archived):
    set_up(app, CHATS, CHATS_MAP)
    place = archive(app, "chats", is_archived)
    passes = [erase(app), archives.retry(app)]
    assert [[line.table for line in each.receipt.shared] for each in passes] == [[place]] * 2
    erase(app, B)
    request = archives.retry(app)
    assert (request.state, request.receipt.shared) == ("done", [])


@pytest.mark.parametrize("state", ["held", "refused"])
def test_asking_again_does_not_lose_a_row_whose_address_has_changed_since(app, state):
    set_up(app)
    if state == "held":
        with app.open() as core:
            core.holds.place("users", "1", "a case")
    else:
        app.trigger("users", "IF NEW.email IS NULL THEN RAISE 'no'; END IF")
    first = erase(app)
    app.sql("ALTER TABLE users DISABLE TRIGGER USER")
    app.sql("UPDATE users SET email = 'new@example.org' WHERE id = 1")
    second = erase(app)
    assert (first.state, second.id, second.state) == (state, first.id, "copies_remain")
    assert [line.keys for line in second.receipt.undecided] == [["1"]]
    assert values(app, "email", "users") == ["new@example.org", B]


def test_asking_again_after_a_restore_goes_on_with_the_repeated_erasure(app, upkeep):
    set_up(app)
    archives.back_up(app)
    app.sql("UPDATE users SET email = 'new@example.org' WHERE id = 1")
    first = erase(app, "new@example.org")
    archives.restore_backup(app)
    upkeep("obligations", "apply")
    second = erase(app, "new@example.org")
    assert (first.state, second.id, second.state) == ("done", first.id, "copies_remain")


def test_a_preview_of_an_unfinished_erasure_leaves_out_what_is_gone(app):
    set_up(app, f"CREATE TABLE log AS SELECT '{A}' AS line")
    erase(app)
    app.sql("INSERT INTO users VALUES (3, %s)", A)
    assert [line.keys for line in erase(app, preview=True).receipt.erased] == [["3"]]


def test_the_phone_of_an_erased_person_does_not_lead_to_whoever_shared_it(app):
    set_up(app, f"UPDATE users SET phone = '{PHONE}'")
    assert erase(app).state == "done"
    with pytest.raises(ConflictError, match="several people"):
        handed_over(app, PHONE, kind="phone")
    assert erase(app, PHONE, kind="phone").state == "refused"
    assert values(app, "email", "users") == [None, B]
    assert erase(app, PHONE, kind="phone", only=["users:2"]).state == "done"


@pytest.mark.parametrize("is_archived_first", [False, True])
def test_nor_does_it_lead_to_that_one_in_an_archive(app, is_archived_first):
    old = "ALTER TABLE users ADD at date; UPDATE users SET at = '2020-01-01' WHERE id = 2"
    set_up(app, f"UPDATE users SET phone = '{PHONE}'; {old}")
    archive(app, "users", is_archived_first)
    erase(app)
    archive(app, "users", not is_archived_first)
    request = erase(app, PHONE, kind="phone")
    assert [(line.table, line.keys) for line in request.receipt.undecided] == [
        ("users (archived)", ["2"])
    ]
    assert B in archives.archived_text()


@live_and_archived
def test_a_row_of_two_who_share_a_phone_goes_with_the_second_of_them(app, is_archived):
    tables = f"{CHATS.replace(A, 'BOTH')}; UPDATE users SET phone = '{PHONE}'"
    set_up(app, tables, CHATS_MAP + 'when_shared = "keep"')
    place = archive(app, "chats", is_archived)
    first = erase(app, PHONE, kind="phone", only=["users:1"])
    assert (place, ["1"]) in [(line.table, line.keys) for line in first.receipt.shared]
    assert "BOTH" in text_of(app, "chats")
    erase(app, B)
    assert "BOTH" not in text_of(app, "chats")


def test_a_held_erasure_does_not_promise_to_erase_what_must_be_kept(app):
    set_up(app, BILLS, KEPT)
    with app.open() as core:
        hold = core.holds.place("users", "1", "a case")
        receipt = erase(app).receipt
        [request] = core.holds.release(hold.id)[1].requests
    assert [line.table for line in receipt.held] == ["users"]
    assert [line.table for line in receipt.kept] == ["bills"]
    assert (request.state, request.receipt.kept) == ("done", receipt.kept)


@live_and_archived
def test_an_access_names_shared_rows_and_stray_copies_wherever_they_are(app, is_archived):
    set_up(app, CHATS + f"; INSERT INTO chats VALUES (3, 2, 2, '{B} on {A}')", CHATS_MAP)
    place = archive(app, "chats", is_archived)
    with app.open() as core:
        request, _ = core.privacy.access(A)
        actions = [each.action for each in core.audit.find("chats", "2")]
    lines = [(what, line.place, line.keys) for what, line in request.receipt.lines]
    assert lines == [
        ("handed over", "users", ["1"]),
        ("handed over", place, ["2"]),
        ("shared", place, ["1"]),
        ("not reached", f"{place}.body", ["3"]),
    ]
    assert (request.state, actions[-1]) == ("copies_remain", "handed_over")
