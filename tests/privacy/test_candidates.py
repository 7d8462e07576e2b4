"""An identifier that several people have."""

import pytest

from orchestration.common.errors import ConflictError, UsageError
from orchestration.privacy.identifiers import Identifier
from tests.support.archives import archived_text, back_up, declare, restore_backup
from tests.support.requests import A, B, erase, handed_over, ids, set_up, values

PHONE = "+49 30 23125001"
BY_PHONE = {"identifier": PHONE, "kind": "phone"}


@pytest.fixture
def flat(app):
    """A and B share a phone, and each has a note."""
    set_up(
        app,
        f"""UPDATE users SET phone = '{PHONE}'; ALTER TABLE users ADD at date DEFAULT '2020-01-01';
            CREATE TABLE notes (id int PRIMARY KEY, user_id int REFERENCES users, body text,
                at date);
            INSERT INTO notes VALUES (1, 1, 'ONE', '2020-01-01'), (2, 2, 'TWO', '2020-01-01')""",
        '[map.notes]\non_erasure = "delete"',
    )
    return app


def test_a_request_stops_and_goes_on_with_the_choice(flat, upkeep):
    asking = ("erase", PHONE, "--by-kind", "phone", "--yes")
    printed = upkeep(*asking)
    assert (printed.status, "users:1, users:2" in printed.err) == (1, True)
    assert "candidate users 1 2 differs in email" in printed.words
    assert upkeep("request", "retry").status == 1
    assert values(flat, "body", "notes") == ["ONE", "TWO"]

    assert upkeep(*asking, "--only", "users:1").status == 0
    assert (values(flat, "phone", "users"), values(flat, "body", "notes")) == (
        [None, PHONE],
        ["TWO"],
    )
    assert [each["state"] for each in upkeep("request", "list", "--json").json] == ["done"]


def test_access_gives_the_chosen_rows_or_all(flat):
    with pytest.raises(ConflictError, match="users:1, users:2"):
        handed_over(flat, **BY_PHONE)
    with pytest.raises(UsageError, match="does not have this identifier"):
        handed_over(flat, **BY_PHONE, only=["notes:1"])
    assert ids(handed_over(flat, **BY_PHONE, only=["users:2"])) == {"users": [2], "notes": [2]}
    assert ids(handed_over(flat, **BY_PHONE, only=["all"])) == {"users": [1, 2], "notes": [1, 2]}


@pytest.mark.slow
def test_the_one_who_is_left_is_not_taken_by_a_repeat_a_retry_or_a_replay(flat, upkeep):
    back_up(flat)
    assert erase(flat, **BY_PHONE, only=["users:1"]).state == "done"
    assert erase(flat, **BY_PHONE).state == "refused"
    with pytest.raises(ConflictError, match="users:2"):
        handed_over(flat, **BY_PHONE)
    assert upkeep("request", "retry").status == 1
    assert erase(flat, **BY_PHONE, only=["none"]).state == "done"
    restore_backup(flat)
    assert upkeep("obligations", "apply").status == 0
    assert (values(flat, "email", "users"), values(flat, "body", "notes")) == ([None, B], ["TWO"])


def test_a_request_that_waits_for_a_choice_never_makes_it_itself(flat, upkeep):
    erase(flat, **BY_PHONE)
    erase(flat, A)
    assert (upkeep("request", "retry").status, values(flat, "body", "notes")) == (1, ["TWO"])


@pytest.mark.slow
def test_the_choice_holds_in_the_archives(flat):
    declare(flat, "tidy", table="notes", counts_from="at")
    flat.run("tidy")
    chosen = handed_over(flat, **BY_PHONE, only=["users:1"])
    assert ids(chosen) == {"users": [1], "notes (archived)": [1]}
    assert erase(flat, **BY_PHONE, only=["users:1"]).state == "done"
    assert ("ONE" in archived_text(), "TWO" in archived_text()) == (False, True)


def test_an_archived_row_that_disagrees_is_undecided(flat):
    related = [{"table": "notes", "action": "delete"}]
    declare(flat, "tidy", table="users", counts_from="at", filter="id = 2", related=related)
    flat.run("tidy")
    assert [line.as_choice for line in erase(flat, **BY_PHONE).receipt.candidates] == ["users:1"]
    request = erase(flat, **BY_PHONE, only=["users:1"])
    assert sorted(request.receipt.unaccepted) == ["notes (archived)", "users (archived)"]
    assert (B in archived_text(), "TWO" in archived_text(), flat.count("notes")) == (True, True, 0)


def test_an_address_that_somebody_else_has_typed_in(app):
    set_up(
        app, f"ALTER TABLE users ADD pending text; UPDATE users SET pending = '{A}' WHERE id = 2"
    )
    app.configure(map={"users": {"identifiers": {"email": ["email", "pending"]}}})
    assert [line.as_choice for line in erase(app).receipt.candidates] == ["users:1", "users:2"]
    assert (erase(app, only=["users:1"]).state, values(app, "email", "users")) == (
        "done",
        [None, B],
    )


def test_rows_that_agree_or_say_nothing_need_no_choice(app):
    set_up(app, f"UPDATE users SET phone = '{PHONE}' WHERE id = 1")
    app.sql("INSERT INTO users VALUES (3, %s, '030/23125001'), (4, %s, 'n/a')", A.upper(), A)
    assert ids(handed_over(app)) == {"users": [1, 3, 4]}


@pytest.mark.parametrize("without_address", ["id = 2", "true"])
@pytest.mark.parametrize(("archived", "candidates"), [("false", 2), ("id = 2", 1)])
def test_a_shared_phone_needs_a_choice_though_a_row_has_no_address(
    flat, without_address, archived, candidates
):
    flat.sql(f"DELETE FROM notes; UPDATE users SET email = NULL WHERE {without_address}")
    declare(flat, "tidy", table="users", counts_from="at", filter=archived)
    flat.run("tidy")
    assert len(erase(flat, **BY_PHONE).receipt.candidates) == candidates
    assert erase(flat, **BY_PHONE, only=["all"]).state == "done"
    assert "23125001" not in archived_text()


@pytest.mark.parametrize("asked", [A, B])
def test_a_row_needs_a_choice_if_its_second_address_is_that_of_an_archived_row(app, asked):
    set_up(app, "ALTER TABLE users ADD more text, ADD at date DEFAULT '2020-01-01'")
    app.sql(f"UPDATE users SET more = '{A}' WHERE id = 2")
    app.configure(map={"users": {"identifiers": {"email": ["email", "more"]}}})
    declare(app, "tidy", table="users", counts_from="at", filter="id = 1")
    app.run("tidy")
    assert (erase(app, asked).state, values(app, "email", "users")) == ("refused", [B])


def test_the_less_likely_reading_of_a_stored_number_needs_a_choice(app):
    set_up(app, "UPDATE users SET phone = '33612345678' WHERE id = 1")
    states = [erase(app, each, kind="phone").state for each in ("+4933612345678", "+33612345678")]
    assert states == ["refused", "done"]


@pytest.fixture
def call(app):
    """A call of A's lists B too. A's second address is nobody else's."""
    set_up(
        app,
        f"""CREATE TABLE calls (id int PRIMARY KEY, people text[], at date DEFAULT '2020-01-01');
            INSERT INTO calls VALUES (1, '{{{A},{B}}}'), (2, '{{{A},second@example.org}}')""",
        '[map.calls]\nidentifiers = { email = "people" }\non_erasure = "delete"',
    )
    return app


def test_a_row_that_lists_another_person_too_needs_a_choice(call):
    with pytest.raises(ConflictError, match="calls:1"):
        handed_over(call)
    notes = {line.as_choice: line.note for line in erase(call).receipt.candidates}
    assert [row for row, note in notes.items() if "another row" in note] == ["calls:1"]
    assert erase(call, only=["users:1", "calls:2"]).state == "done"
    assert values(call, "id", "calls") == [1]


def test_a_second_address_that_nobody_else_has_needs_no_choice(call):
    call.sql("DELETE FROM calls WHERE id = 1")
    assert ids(handed_over(call)) == {"users": [1], "calls": [2]}


def test_an_archived_row_that_lists_another_person_too_is_undecided(call):
    declare(call, "tidy", table="calls", counts_from="at", filter="id = 1")
    call.run("tidy")
    only = ["users:1", "calls:2"]
    with pytest.raises(ConflictError, match="--undecided"):
        handed_over(call, only=only)
    assert (erase(call, only=only).receipt.unaccepted, B in archived_text()) == (
        ["calls (archived)"],
        True,
    )


@pytest.mark.parametrize("is_of_0_2", [True, False])
@pytest.mark.slow
def test_a_stored_request_that_names_no_extension(flat, upkeep, monkeypatch, is_of_0_2):
    flat.sql(f"UPDATE users SET phone = '{PHONE} ext. 1' || id")
    back_up(flat)
    with monkeypatch.context() as patch:
        if is_of_0_2:
            today = Identifier.identities
            patch.setattr(
                Identifier, "identities", lambda *a: {k for k in today(*a) if ";ext" not in k}
            )
            flat.sql("UPDATE users SET phone = NULL")
        reference = erase(flat, **BY_PHONE).reference
    restore_backup(flat)
    assert upkeep("obligations", "apply").status == int(is_of_0_2)
    assert values(flat, "body", "notes") == ["ONE", "TWO"]
    if is_of_0_2:
        upkeep("request", "erase", reference, "users", "1", "--yes")
        assert values(flat, "body", "notes") == ["TWO"]


@pytest.mark.parametrize("asked", [A, "second@example.org"])
def test_each_of_the_addresses_that_a_list_holds_for_a_person_is_their_own(app, asked):
    set_up(
        app,
        f"""UPDATE users SET email = NULL;
            CREATE TABLE emails (id int PRIMARY KEY, user_id int REFERENCES users, email text);
            INSERT INTO emails VALUES (1, 1, '{A}'), (2, 1, 'second@example.org');
            CREATE TABLE sent (id int PRIMARY KEY, email text);
            INSERT INTO sent VALUES (1, '{asked}')""",
        """[map.sent]
        identifiers = { email = "email" }
        [map.emails]
        identifiers = { email = "email" }
        link = "user_id"
        same_person = true""",
    )
    assert ids(handed_over(app, asked)) == {"users": [1], "emails": [1, 2], "sent": [1]}
