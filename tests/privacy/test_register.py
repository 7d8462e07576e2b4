"""A request from its receipt to the reply."""

from datetime import date, timedelta
from pathlib import Path

import pytest
from dateutil.relativedelta import relativedelta

from orchestration.privacy.register import Request
from tests.support.application import everything_in
from tests.support.archives import back_up, restore_backup
from tests.support.requests import A, B, erase, set_up, values

NEAR = "no_request_is_near_its_due_date"


@pytest.fixture
def enter(app, upkeep):
    set_up(app)

    def add(kind="erasure", days_ago=0, address=A):
        received = app.settings.today() - timedelta(days_ago)
        return upkeep("request", "add", kind, address, "--received", received, "--json").json

    return add


def test_the_month_runs_from_the_day_of_receipt(app, upkeep, enter):
    entered = enter("access", days_ago=40)
    assert (entered["state"], app.check(NEAR)[NEAR].ids) == ("entered", [entered["reference"]])
    assert (
        "only until then" in upkeep("request", "extend", entered["reference"], "--reason", "x").err
    )
    answered = upkeep("access", A.upper(), "--out", "a.zip", "--json").json["request"]
    assert (answered["reference"], answered["state"]) == (entered["reference"], "done")
    with app.open() as core:
        assert [each.is_late for each in core.requests.find()] == [True]
    assert "after the day" in upkeep("request", "add", "access", B, "--received", "2999-01-01").err


@pytest.mark.parametrize(
    ("received", "due"), [("2027-01-31", "2027-02-28"), ("2027-03-05", "2027-04-05")]
)
def test_a_request_is_due_at_the_end_of_the_same_day_of_the_next_month(app, enter, received, due):
    request = Request.model_validate(enter()).dated(app.settings, date.fromisoformat(received))
    assert str(request.due_on) == due
    assert request.due_at.strftime("%F %H:%M") == f"{due} 23:59"


@pytest.mark.slow
def test_identity_and_an_extension_are_on_the_receipt_and_in_the_letter(app, upkeep, enter):
    reference = enter(days_ago=26)["reference"]
    assert "no answer, extension or refusal" in upkeep("request", "letter", reference).err
    assert "must not name" in upkeep("request", "verify", reference, "--how", f"from {A}").err
    upkeep("request", "verify", reference, "--how", "showed an ID card")
    assert not app.check(NEAR)[NEAR].passed
    extended = upkeep("request", "extend", reference, "--reason", "MANY SYSTEMS", "--json").json
    due = app.settings.today() - timedelta(26) + relativedelta(months=3)
    assert (extended["dueOn"], app.check(NEAR)[NEAR].passed) == (str(due), True)
    assert "allowed once" in upkeep("request", "extend", reference, "--reason", "more").err
    assert "showed an ID card" in upkeep("request", "show", reference).out
    assert "MANY SYSTEMS" not in str(app.sql("TABLE upkeep.audit_records"))
    german = upkeep("request", "letter", reference, "--language", "de").out
    assert (f"bis zum {due:%d.%m.%Y}" in german, "MANY SYSTEMS" in german) == (True, True)

    assert erase(app).reference == reference
    assert "We have erased personal data about you" in upkeep("request", "letter", reference).out
    assert str(due) in upkeep("request", "letter", reference, "--about", "extension").out
    assert "done already" in upkeep("request", "withdraw", reference).err
    assert A not in everything_in(app.url) + Path(".upkeep/obligations.json").read_text()


def test_a_request_that_was_entered_under_another_address(app, upkeep, enter):
    reference = enter(address="private@example.org")["reference"]
    assert "not an access" in upkeep("access", A, "--out", "a.zip", "--request", reference).err
    assert (erase(app, request=reference).reference, app.count("upkeep.requests")) == (reference, 1)
    assert values(app, "email", "users") == [None, B]


@pytest.mark.slow
@pytest.mark.parametrize("decision", ["refuse", "withdraw"])
@pytest.mark.parametrize("backup", ["before", "while it waits", "never"])
def test_an_erasure_that_is_called_off_is_never_carried_out(app, upkeep, enter, decision, backup):
    hold = upkeep("hold", "add", "users", 1, "--reason", "case", "--json").json["id"]
    if backup == "before":
        back_up(app)
    request = erase(app)
    upkeep("obligations", "export", "older.json")
    if backup == "while it waits":
        back_up(app)
    assert upkeep("request", decision, request.reference, "--reason", "WHY").status == 0
    upkeep("hold", "release", hold)
    if backup != "never":
        restore_backup(app)
        assert "obligations apply" in upkeep("erase", B, "--yes").err
        assert upkeep("obligations", "apply").status == 0
    assert [
        upkeep(*c).status for c in (("obligations", "apply", "older.json"), ("request", "retry"))
    ] == [0, 0]
    [shown] = upkeep("request", "list", "--json").json
    assert shown["state"] == {"refuse": "rejected", "withdraw": "withdrawn"}[decision]
    assert values(app, "email", "users") == [A, B]
    assert app.check()["obligations_are_exported"].passed
    assert ("WHY" in upkeep("request", "letter", request.reference).out) == (decision == "refuse")


@pytest.mark.slow
def test_a_restore_loses_no_request_and_no_deadline(app, upkeep, enter):
    back_up(app)
    entered, answered = enter(days_ago=9), enter("access", address=B)
    upkeep("access", B, "--out", "b.zip")
    with app.open("first") as core:
        core.requests.propose(A)
    restore_backup(app)
    upkeep("obligations", "apply")
    found = [(r["id"], r["state"], r["dueAt"]) for r in upkeep("request", "list", "--json").json]
    assert [each[:2] for each in found] == [(answered["id"], "done"), (entered["id"], "proposed")]
    assert (
        Request.model_validate(entered).due_at
        == Request.model_validate(entered | {"dueAt": found[1][2]}).due_at
    )
    with app.open("second") as core:
        [request] = core.requests.approve(Request.model_validate(entered).id, A).requests
    assert (request.state, request.approved_by) == ("done", "second")


def test_a_row_from_between_a_proposal_and_its_approval_goes_when_its_hold_ends(app, upkeep):
    set_up(app, "ALTER TABLE users ADD made timestamptz DEFAULT now()", 'created = "made"')
    with app.open("first") as core:
        proposal = core.requests.propose(A)
    app.add("users", id=3, email=A)
    with app.open("second") as core:
        hold = core.holds.place("users", "3", "case")
        assert core.requests.approve(proposal.id, A).requests[0].state == "held"
        app.sql("ALTER TABLE users ADD seen int DEFAULT 1")
        assert core.requests.retry().requests[0].state == "held"
        assert core.holds.release(str(hold.id))[1].requests[0].state == "done"
    assert values(app, "email", "users") == [None, B, None]


def test_a_template_can_be_replaced(app, upkeep, enter):
    Path("own/de").mkdir(parents=True)
    Path("own/erasure.txt").write_text("\ufeffDone: {{ request.reference }}\r\n")
    Path("own/de/erasure.txt").write_text("{{ nothing }}")
    app.configure(privacy={"templates": "own"})
    reference = erase(app).reference
    assert upkeep("request", "letter", reference).out == f"Done: {reference}\n"
    assert (
        "erasure.txt does not work"
        in upkeep("request", "letter", reference, "--language", "de").err
    )


def test_a_kept_row_is_not_on_record_as_erased(app):
    set_up(app, settings='on_erasure = "keep"\nkeep_reason = "tax law"')
    reference = erase(app).reference
    assert (app.audited("erased"), app.audited("kept"), app.events("PersonErased")) == (
        [],
        ["1"],
        [],
    )
    with app.open() as core:
        letters = [core.requests.letter(reference, language=each) for each in ("en", "de")]
    assert ("have not erased" in letters[0], "users: tax law" in letters[1]) == (True, True)


def test_a_reminder_does_not_put_the_deadline_off(enter):
    first, reminder, earlier = (enter(days_ago=days) for days in (40, 5, 50))
    assert first["dueOn"] == reminder["dueOn"] > earlier["dueOn"]


@pytest.mark.parametrize(
    ("entered", "given"), [(A, B), (A, "a@exmaple.org"), ("x@example.org", "a@exmaple.org")]
)
def test_a_request_is_not_carried_out_for_somebody_else_or_for_a_typo(
    app, upkeep, enter, entered, given
):
    erasure, access = (enter(kind, address=entered)["reference"] for kind in ("erasure", "access"))
    assert upkeep("erase", given, "--request", erasure, "--yes").status == 2
    assert upkeep("access", given, "--request", access, "--out", "a.zip").status == 2
    assert (values(app, "state", "upkeep.requests"), values(app, "email", "users")) == (
        ["entered"] * 2,
        [A, B],
    )


@pytest.mark.slow
def test_an_erasure_cuts_the_persons_name_out_of_the_register(app, upkeep, enter):
    app.sql("ALTER TABLE users ADD name text; UPDATE users SET name = 'Zoë Quarrel' WHERE id = 1")
    app.configure(map={"users": {"personal": {"name": "null"}}})
    upkeep("request", "refuse", enter("access")["reference"], "--reason", "Mrs Quarrel owes money")
    upkeep("request", "verify", enter()["reference"], "--how", "Zoë Quarrel phoned")
    assert erase(app).last("verified").text == "[erased] phoned"
    assert "Quarrel" not in everything_in(app.url) + Path(".upkeep/obligations.json").read_text()
    assert app.check()["obligations_are_exported"].passed
